/* (I − H_gg)^−power v for each cluster and four vectors at a time, by Lanczos's method.
 *
 * The steps build a tridiagonal T that stands for I − H_gg. Its inverse root is the integral of
 * (sin²θ I + cos²θ T)⁻¹ · 2/π over a quarter turn, for which the midpoint rule with N nodes errs by
 * 2 ((1 − √λ) / (1 + √λ))^2N at an eigenvalue λ or 1 / λ (Hale, Higham and Trefethen 2008). */

enum { MOST_STEPS = 120, RULES = 12 }; /* Rule r has 2^r nodes. */
static const double SLIGHT = 0.01;     /* the leverage up to which the plain binomial series is the quicker */

#define ANY(flags) ({ const mask any = (flags); (any[0] | any[1] | any[2] | any[3]) != 0; })
#define WHERE(flags, values) ((vec)((flags) & (mask)(values))) /* and 0 elsewhere */

typedef struct {
    double power, tolerance, least; /* A cluster with an eigenvalue below `least` is left unsettled. */
    big longest;
    vec *basis[MOST_STEPS + 2];     /* Each is allocated when a cluster first needs it. */
    vec diagonal[MOST_STEPS + 1], beside[MOST_STEPS + 1], weights[MOST_STEPS + 1];
    double reach[RULES];            /* the least eigenvalue at which each rule is accurate */
    double *cosines[RULES];         /* squared, at the nodes */
    int leverage_is_slight;         /* in the last cluster, so that the series is worth a try in the next */
    int lacks_memory;
} Lanczos;

static void *allocated(Lanczos *s, void *memory, size_t bytes) {
    if (!memory && !(memory = malloc(bytes))) s->lacks_memory = 1;
    return memory;
}

/* Whether every eigenvalue of T lies between `low` and 1 / `low`, by the signs of pivots (Sylvester's law of inertia). */
INLINE int lies_within(const Lanczos *s, big order, double low) {
    vec below = s->diagonal[0] - low, above = 1 / low - s->diagonal[0];
    EACH(i, 0, order) {
        if (ANY(~((below > 0) & (above > 0)))) return 0;
        if (i + 1 == order) break;
        const vec square = s->beside[i] * s->beside[i];
        below = s->diagonal[i + 1] - low - square / below;
        above = 1 / low - s->diagonal[i + 1] - square / above;
    }
    return 1;
}

/* Add `share` times the first column of ((1 − cosine) I + cosine T)⁻¹ to the weights. */
INLINE void add_node(Lanczos *s, big order, double cosine, double share) {
    vec inverse[MOST_STEPS + 1], below = ZERO;
    for (big i = order - 1; i >= 0; i--) {
        const vec beside = cosine * s->beside[i];
        inverse[i] = below = 1 / (1 - cosine + cosine * s->diagonal[i] - beside * beside * below);
    }
    vec value = share * inverse[0];
    EACH(i, 0, order) {
        s->weights[i] += value;
        if (i + 1 < order) value *= cosine * s->beside[i] * inverse[i + 1];
    }
}

/* Set the weights to the first column of T^−power. Returns 0 if T is too near to singular. */
INLINE int find_weights(Lanczos *s, big order) {
    EACH(i, 0, order) s->weights[i] = ZERO;
    if (s->power == 1) {
        add_node(s, order, 1, 1);
        return 1;
    }
    int rule = 0;
    while (!lies_within(s, order, s->reach[rule])) if (++rule == RULES) return 0;
    const big nodes = (big)1 << rule;
    if (!s->cosines[rule]) {
        if (!(s->cosines[rule] = allocated(s, NULL, nodes * sizeof(double)))) return 0;
        EACH(node, 0, nodes) s->cosines[rule][node] = (1 + cos(M_PI * (node + 0.5) / nodes)) / 2;
    }
    EACH(node, 0, nodes) add_node(s, order, s->cosines[rule][node], 1.0 / nodes);
    return 1;
}

/* Sum the binomial series from basis[0] into basis[1]. Returns 0 as soon as its terms fall too slowly. */
INLINE int by_series(const Blocks *b, Lanczos *s, const vec *squares) {
    vec *total = s->basis[1], *term = s->basis[0], before = *squares + 1e-300;
    const vec *earlier = term, per_length = 1 / before;
    double coefficient = 1;
    for (int order = 1;; order++) {
        vec *next = s->basis[2 + order % 2], length = ZERO;
        block_times(b, term, next);
        coefficient *= (s->power + order - 1) / order;
        EACH(i, 0, b->size) total[i] = earlier[i] + coefficient * next[i], length += next[i] * next[i];
        const vec gain = length / before;
        /* The next term is about as much smaller again. That is not trusted past a millionth, since a direction of
         * high leverage may still lie hidden in this one. All these are squares. */
        const mask is_open = length * per_length * (gain + 1e-12) > s->tolerance * s->tolerance;
        if (!ANY(is_open)) return 1;
        if (ANY(is_open & (gain > SLIGHT * SLIGHT))) return 0;
        earlier = total, term = next, before = length + 1e-300;
    }
}

/* Scale each lane to length 1, and turn its squared length into its length. */
INLINE void normalise(vec *v, big size, vec *length) {
    vec root = *length;
    EACH(j, 0, LANES) root[j] = sqrt(root[j]);
    const vec factor = WHERE(root > 1e-150, 1 / (root + 1e-300));
    EACH(i, 0, size) v[i] *= factor;
    *length = root;
}

/* Take steps from basis[0], whose lanes have length 1. Returns the order of T, or 0 if the cluster does not settle.
 *
 * A lane ends when the residual of conjugate gradients is small, since no lower power converges more slowly. Its last
 * vector comes free, and is given a pivot of 1, as if it had next to no leverage. */
INLINE big take_steps(const Blocks *b, Lanczos *s) {
    mask is_open = ZERO == ZERO;
    vec residual = ZERO + 1, pivot = ZERO + 1, margin = ZERO + 1, before = ZERO;
    EACH(step, 0, MOST_STEPS) {
        vec *next = s->basis[step + 1] = allocated(s, s->basis[step + 1], s->longest * sizeof(vec));
        if (!next) return 0;
        const vec *now = s->basis[step], *last = s->basis[step ? step - 1 : 0], carried = before * before / pivot;
        vec leverage = ZERO, length = ZERO;
        block_times(b, now, next);
        EACH(i, 0, b->size) leverage += next[i] * now[i];
        leverage = WHERE(is_open, leverage) - WHERE(~is_open, carried);
        EACH(i, 0, b->size) {
            next[i] -= leverage * now[i] + before * last[i];
            length += next[i] * next[i];
        }
        length = WHERE(is_open, length);
        normalise(next, b->size, &length);
        s->diagonal[step] = 1 - leverage, s->beside[step] = length;
        pivot = 1 - leverage - carried;
        margin = 1 - s->least - leverage - before * before / margin;
        if (ANY(is_open & ~(margin > 0))) return 0;
        residual *= length * length / (pivot * pivot);
        before = length;
        is_open = residual > 100 * s->tolerance * s->tolerance; /* The free vector gains about a digit. */
        if (ANY(is_open)) continue;
        s->diagonal[step + 1] = 1 + length * length / pivot, s->beside[step + 1] = ZERO;
        return step + 2;
    }
    return 0;
}

/* Take Lanczos's steps from basis[0], and leave the answer there. Returns whether they settled. */
INLINE int by_lanczos(const Blocks *b, Lanczos *s, const vec *squares) {
    vec *first = s->basis[0], length = *squares;
    normalise(first, b->size, &length);
    const big order = take_steps(b, s);
    if (!order || !find_weights(s, order)) return 0;
    EACH(step, 0, order) {
        const vec weight = s->weights[step] * length, *own = s->basis[step];
        if (step) EACH(i, 0, b->size) first[i] += own[i] * weight;
        else EACH(i, 0, b->size) first[i] *= weight;
    }
    s->leverage_is_slight = !ANY(s->beside[order > 2] > SLIGHT / 2) && !ANY(s->diagonal[order > 2] < 1 - SLIGHT / 2);
    return 1;
}

typedef struct {
    Array bounds, v, out, doubt;
    int32_t *unsettled;
} Vectors;

/* Adjust up to four vectors from the one at `start`, in the cluster in hand. Returns whether they settled.
 * A power of 0 asks for the product with H_gg itself, and `doubt` only for the stand-in's part of x′Πx. */
INLINE int adjust_lanes(const Blocks *b, Lanczos *s, const Vectors *all, big start, big cluster) {
    const big lanes = all->v.rows - start < LANES ? all->v.rows - start : LANES;
    const double *v[LANES];
    vec *first = s->basis[0], *total = s->basis[1], squares = ZERO;
    EACH(j, 0, LANES) v[j] = ROW(double, all->v, start + (j < lanes ? j : 0)) + b->first;
    EACH(i, 0, b->size) {
        const vec row = {v[0][i], v[1][i], v[2][i], v[3][i]};
        first[i] = row, squares += row * row;
    }
    if (all->doubt.data) {
        vec doubt = ZERO;
        block_times(b, first, NULL);
        EACH(t, b->met.dense, b->met.count) {
            const big column = b->met.column[t];
            doubt += b->on_b[0][column] * b->on_b[0][column] * b->plain.beyond[column - b->met.border];
        }
        EACH(j, 0, lanes) ROW(double, all->doubt, start + j)[cluster] = doubt[j];
        return 1;
    }
    if (!s->power) {
        block_times(b, first, total);
    } else if (!s->leverage_is_slight || !by_series(b, s, &squares)) {
        if (!by_lanczos(b, s, &squares)) return 0;
        total = first;
    }
    EACH(j, 0, lanes) {
        double *out = ROW(double, all->out, start + j) + b->first;
        EACH(i, 0, b->size) out[i] = total[i][j];
    }
    return 1;
}

INLINE void adjust_clusters(Blocks *b, Lanczos *s, const Vectors *all) {
    const int64_t *bounds = ROW(int64_t, all->bounds, 0);
    EACH(cluster, 0, all->bounds.size - 1) {
        b->first = bounds[cluster], b->size = bounds[cluster + 1] - b->first;
        if (b->has_effects) enter_cluster(b);
        for (big start = 0; start < all->v.rows && !all->unsettled[cluster]; start += LANES)
            all->unsettled[cluster] = !adjust_lanes(b, s, all, start, cluster);
        if (b->has_effects) leave_cluster(b);
    }
}

WIDE static void adjust_any(Blocks *b, Lanczos *s, const Vectors *all) {
    EACH(step, 0, 4) s->basis[step] = allocated(s, NULL, (s->longest + 1) * sizeof(vec));
    EACH(rule, 0, RULES) {
        const double ratio = pow(fmax(s->tolerance / 10, 1e-16), 0.5 / (1 << rule));
        s->reach[rule] = pow((1 - ratio) / (1 + ratio), 2);
    }
    if (!s->lacks_memory) adjust_clusters(b, s, all);
    EACH(step, 0, MOST_STEPS + 2) free(s->basis[step]);
    EACH(rule, 0, RULES) free(s->cosines[rule]);
}

static int blocks_in_range(const Blocks *b, const Vectors *all) {
    if (!b->has_effects) return 1;
    const int same_clusters = b->rows.runs == all->bounds.size - 1 && b->rows.bounds == ROW(int64_t, all->bounds, 0);
    return same_clusters && in_range(b->levels) && in_range(b->rows) && !outside(b->run, all->v.size, b->levels.runs);
}

static PyObject *block_powers(PyObject *module, PyObject *arguments) {
    PyObject *a[7];
    Blocks b = {0};
    Lanczos s = {.leverage_is_slight = 1};
    Vectors all;
    if (!PyArg_ParseTuple(arguments, "OOnOOdddOOO", a, a + 1, &b.shift, a + 2, a + 3, &s.power, &s.tolerance, &s.least, a + 4, a + 5, a + 6))
        return NULL;
    Call call = {0};
    all.bounds = take(&call, a[0], 'q', 1, -1, 0);
    all.v = take(&call, a[3], 'd', -1, -1, 0);
    b.features = take(&call, a[1], 'd', -1, all.v.size, 0);
    take_effects(&call, a[2], all.v.size, &b);
    all.out = take(&call, a[4], 'D', all.v.rows, all.v.size, 0);
    all.doubt = take(&call, a[5], 'D', all.v.rows, all.bounds.size - 1, 1);
    all.unsettled = table(&call, a[6], 'I', 1, all.bounds.size - 1, 0);
    call.failed = call.failed || b.shift < 0 || b.shift > b.features.rows || (s.longest = longest_run(all.bounds, all.v.size)) < 0;
    RUN(call, blocks_in_range(&b, &all), adjust_any(&b, &s, &all))
    if (s.lacks_memory) call.failed = PyErr_NoMemory() == NULL;
    return finish(&call, 0);
}
