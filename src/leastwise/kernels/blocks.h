/* The product of one cluster's own block of the hat matrix with four vectors. kernels/blocks.py has the formulas. */

typedef struct {
    Array features;       /* dense ones, each of which meets the one that stands `shift` places on */
    big shift;
    int has_effects, drops_a;
    Cells levels;         /* the whole levels of A that the clusters touch */
    Cells rows;           /* the clusters' own rows, with a run for each cluster */
    const int32_t *run;   /* of `levels`, for each of those rows */
    const int32_t *set;   /* the connected set of each column of B, or NULL if there is one */
    const double *level_weight, *root_weight; /* sampling weights in `levels`, and their roots in `rows`; or NULL */
    Metric plain, weighted;

    /* What the cluster in hand touches. */
    big first, size, touched;
    int32_t *touched_run, *place_of_run; /* A place is one more than the index in `touched_run`, and 0 for none. */
    double *unit;
    int64_t *sorted;
    Met met;
    vec *on_a[2], *on_b[2], *solved[2]; /* for x, and for y */
} Blocks;

#define CELLS_OF(blocks, member) /* They have the shape of `shape`, which the compiler may know. */ \
    Cells cells = (blocks)->member;                                                                \
    cells.index.rows = shape.index.rows, cells.ranks = shape.ranks;                                \
    if (!shape.value.data) cells.value.data = NULL;                                                \
    if (!shape.basis.data) cells.basis.data = NULL
#define EACH_LEVEL(b, level)                                                                          \
    for (big level = 0, first, end; level < (b)->touched && (first = cells.bounds[(b)->touched_run[level]], \
         end = cells.bounds[(b)->touched_run[level] + 1], 1); level++)

static int by_value(const void *a, const void *b) { return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b); }

/* List the levels of A that a cluster touches, and the columns of B in those levels, by connected set. */
INLINE void enter_cluster(Blocks *b) {
    const Cells cells = b->levels;
    Met *met = &b->met;
    big dense = 0, others = 0;
    b->touched = 0;
    EACH(i, b->first, b->first + b->size) {
        const int32_t run = b->run[i];
        if (b->place_of_run[run]) continue;
        IN_RUN(run);
        b->unit[b->touched] = unit;
        b->touched_run[b->touched] = run;
        b->place_of_run[run] = ++b->touched;
        EACH_CELL(c) {
            const int32_t column = INDEX(f, c), fresh = !met->seen[column];
            met->seen[column] = 1;
            if (column < met->border) met->column[dense] = column, dense += fresh;
            else met->spare[others] = column, others += fresh;
        }
    }
    EACH(t, 0, others) met->column[dense + t] = met->spare[t];
    met->dense = dense, met->count = dense + others;
    if (!b->set && 4 * dense > met->border) { /* In order, the columns are quicker to read from the metric. */
        big place = 0;
        for (int32_t column = 0; place < dense; column++) met->column[place] = column, place += met->seen[column];
    }
    if (!b->set) return;
    EACH(t, 0, dense) b->sorted[t] = (int64_t)b->set[met->column[t]] * ((int64_t)1 << 32) + met->column[t];
    qsort(b->sorted, dense, sizeof(int64_t), by_value);
    EACH(t, 0, dense) met->column[t] = (int32_t)(b->sorted[t] & INT32_MAX);
}

INLINE void leave_cluster(Blocks *b) {
    EACH(level, 0, b->touched) b->place_of_run[b->touched_run[level]] = 0;
    EACH(t, 0, b->met.count) b->met.seen[b->met.column[t]] = 0;
}

/* Φ′v and B′v, where v is first multiplied by the roots of the weights to the power 1 or −1. */
INLINE void sum_rows(Cells shape, const Blocks *b, const vec *v, int power, vec *on_a, vec *on_b) {
    CELLS_OF(b, rows);
    EACH(t, 0, b->touched * cells.ranks) on_a[t] = ZERO;
    EACH(t, 0, b->met.count) on_b[b->met.column[t]] = ZERO;
    EACH(c, b->first, b->first + b->size) {
        vec value = v[c - b->first];
        if (b->root_weight) value *= power > 0 ? b->root_weight[c] : 1 / b->root_weight[c];
        EACH(f, 0, cells.index.rows) on_b[INDEX(f, c)] += value * VALUE(f, c);
        if (b->drops_a) continue;
        const big level = b->place_of_run[b->run[c]] - 1;
        const double unit = b->unit[level];
        EACH(j, 0, cells.ranks) on_a[level * cells.ranks + j] += value * BASIS(j, c);
    }
}

/* Add Φ on_a + B on_b to `out`, times the roots of the weights to the power 1 or −1. */
INLINE void spread_rows(Cells shape, const Blocks *b, const vec *on_a, const vec *on_b, int power, vec *out) {
    CELLS_OF(b, rows);
    EACH(c, b->first, b->first + b->size) {
        const big level = b->place_of_run[b->run[c]] - 1;
        const double unit = b->unit[level];
        vec value = on_a[level * cells.ranks] * BASIS(0, c);
        EACH(j, 1, cells.ranks) value += on_a[level * cells.ranks + j] * BASIS(j, c);
        EACH(f, 0, cells.index.rows) value += on_b[INDEX(f, c)] * VALUE(f, c);
        if (b->root_weight) value *= power > 0 ? b->root_weight[c] : 1 / b->root_weight[c];
        out[c - b->first] += value;
    }
}

/* Add `sign` times a metric's product with v to `out`, in the touched columns. */
INLINE void add_metric_times(const Blocks *b, Metric metric, const vec *v, double sign, vec *out) {
    const int32_t *column = b->met.column;
    const big border = b->met.border, dense = b->met.dense;
    for (big low = 0, high; low < dense; low = high) {
        for (high = b->set ? low : dense; high < dense && b->set[column[high]] == b->set[column[low]];) high++;
        for (big t = low; t < high; t += 4) { /* Four rows share each load. Past the last, one is taken again. */
            const double *row[4];
            vec sum[8] = {{0}};
            EACH(r, 0, 4) row[r] = metric.inverse + column[t + r < high ? t + r : t] * border;
            big u = low;
            for (; u + 2 <= high; u += 2) EACH(r, 0, 8) sum[r] += row[r % 4][column[u + r / 4]] * v[column[u + r / 4]];
            if (u < high) EACH(r, 0, 4) sum[r] += row[r][column[u]] * v[column[u]];
            EACH(r, 0, 4) if (t + r < high) out[column[t + r]] += sign * (sum[r] + sum[r + 4]);
        }
    }
    EACH(t, dense, b->met.count) out[column[t]] += sign * metric.beyond[column[t] - border] * v[column[t]];
}

/* A row's value in Φ times one level's coefficients, and in B times all of B's. */
#define FIT_A(coefficients, c) ({ vec fit = ZERO; EACH(j_, 0, cells.ranks) fit += (coefficients)[j_] * BASIS(j_, c); fit; })
#define FIT_B(coefficients, c) ({ vec fit = ZERO; EACH(f_, 0, cells.index.rows) fit += (coefficients)[INDEX(f_, c)] * VALUE(f_, c); fit; })

/* Turn B′x into B̃′x, and under sampling weights B′y into B̃′(y − WΦΦ′x). */
INLINE void take_out_a(Cells shape, const Blocks *b) {
    CELLS_OF(b, levels);
    EACH_LEVEL(b, level) {
        const double unit = b->unit[level];
        const vec *of_x = b->on_a[0] + level * cells.ranks;
        EACH(c, first, end) {
            const vec fit = FIT_A(of_x, c);
            EACH(f, 0, cells.index.rows) b->on_b[0][INDEX(f, c)] -= fit * VALUE(f, c);
        }
        if (!b->level_weight) continue;
        vec rest[MAX_PARTS];
        EACH(j, 0, cells.ranks) {
            rest[j] = b->on_a[1][level * cells.ranks + j];
            EACH(c, first, end) rest[j] -= FIT_A(of_x, c) * (b->level_weight[c] * BASIS(j, c));
        }
        EACH(c, first, end) {
            const vec fit = FIT_A(rest, c) + FIT_A(of_x, c) * b->level_weight[c];
            EACH(f, 0, cells.index.rows) b->on_b[1][INDEX(f, c)] -= fit * VALUE(f, c);
        }
    }
}

/* Turn Φ′x and Φ′y into the coefficients of Φ that go with those of B, which are known. */
INLINE void solve_for_a(Cells shape, const Blocks *b) {
    CELLS_OF(b, levels);
    EACH_LEVEL(b, level) {
        const double unit = b->unit[level];
        vec *of_x = b->on_a[0] + level * cells.ranks, *of_y = b->on_a[1] + level * cells.ranks;
        if (cells.index.rows) EACH(j, 0, cells.ranks) {
            vec sum = ZERO;
            EACH(c, first, end) sum += FIT_B(b->solved[0], c) * BASIS(j, c);
            of_x[j] -= sum;
        }
        if (b->level_weight) EACH(j, 0, cells.ranks) {
            vec sum = ZERO;
            EACH(c, first, end) {
                vec fit = FIT_B(b->solved[1], c);
                if (!b->drops_a) fit += (FIT_A(of_x, c) + FIT_B(b->solved[0], c)) * b->level_weight[c];
                sum += fit * BASIS(j, c);
            }
            of_y[j] -= sum;
        }
    }
}

/* Add the effects' part of H v to `out`. With no `out`, only find B̃′x. */
INLINE void add_effects_times(Cells shape, const Blocks *b, const vec *v, vec *out) {
    const Met *met = &b->met;
    const int weighted = b->level_weight != NULL;
    sum_rows(shape, b, v, -1, b->on_a[0], b->on_b[0]);
    if (weighted) sum_rows(shape, b, v, 1, b->on_a[1], b->on_b[1]);
    if (!b->drops_a && shape.index.rows) take_out_a(shape, b);
    if (!out) return;
    EACH(side, 0, 1 + weighted) {
        EACH(t, 0, met->count) b->solved[side][met->column[t]] = ZERO;
        add_metric_times(b, b->plain, b->on_b[side], 1, b->solved[side]);
    }
    if (weighted) add_metric_times(b, b->weighted, b->on_b[0], -1, b->solved[1]);
    solve_for_a(shape, b);
    spread_rows(shape, b, b->on_a[0], b->solved[0], 1, out);
    if (weighted) spread_rows(shape, b, b->on_a[1], b->solved[1], -1, out);
}

/* Add the part of H v that comes from `count` features, which is at most 8, starting at `start`. */
INLINE void add_features_times(const Blocks *b, big start, const int count, const vec *v, vec *out) {
    const double *own[8], *partner[8];
    vec along[8] = {{0}};
    EACH(r, 0, count) {
        const big other = start + r + b->shift;
        own[r] = ROW(double, b->features, start + r) + b->first;
        partner[r] = ROW(double, b->features, other < b->features.rows ? other : other - b->features.rows) + b->first;
    }
    EACH(i, 0, b->size) EACH(r, 0, count) along[r] += v[i] * own[r][i];
    EACH(i, 0, b->size) {
        vec sum = out[i];
        EACH(r, 0, count) sum += along[r] * partner[r][i];
        out[i] = sum;
    }
}

/* Set `out` to H v. With no `out`, only find B̃′x. */
WIDE static void block_times(const Blocks *b, const vec *v, vec *out) {
    big start = out ? 0 : b->features.rows;
    if (out) EACH(i, 0, b->size) out[i] = ZERO;
    if (b->has_effects) {
        Cells cells = b->levels;
        AS(1, 0, add_effects_times(cells, b, v, out))
        AS(2, 0, add_effects_times(cells, b, v, out))
        add_effects_times(cells, b, v, out);
    }
    for (; start + 8 <= b->features.rows; start += 8) add_features_times(b, start, 8, v, out);
    if (start + 4 <= b->features.rows) add_features_times(b, start, 4, v, out), start += 4;
    if (start + 2 <= b->features.rows) add_features_times(b, start, 2, v, out), start += 2;
    if (start < b->features.rows) add_features_times(b, start, 1, v, out);
}

/* Read the effects' part of the blocks, given the clusters' rows. */
static void take_effects(Call *call, PyObject *fields, big size, Blocks *b) {
    PyObject *a[10];
    if (call->failed || !(b->has_effects = fields != Py_None)) return;
    call->failed = !PyArg_ParseTuple(fields, "OOOOOOOOOOp", a, a + 1, a + 2, a + 3, a + 4, a + 5, a + 6, a + 7, a + 8, a + 9, &b->drops_a);
    if (call->failed) return;
    const Cells levels = b->levels = take_cells(call, a[0]);
    if (call->failed) return;
    const Cells rows = b->rows = take_cells(call, a[1]);
    b->run = table(call, a[2], 'i', 1, size, 0);
    b->set = table(call, a[3], 'i', 1, levels.width, 1);
    b->level_weight = table(call, a[4], 'd', 1, levels.index.size, 1);
    b->root_weight = table(call, a[5], 'd', 1, size, 1);
    b->met = take_metric(call, levels, a[6], a[7], &b->plain);
    b->weighted.inverse = table(call, a[8], 'd', b->met.border, b->met.border, !b->level_weight);
    b->weighted.beyond = table(call, a[9], 'd', 1, levels.width - b->met.border, !b->level_weight);
    call->failed |= rows.index.size != size || rows.index.rows != levels.index.rows || rows.ranks != levels.ranks ||
                    rows.width != levels.width || !rows.basis.data != !levels.basis.data ||
                    (rows.index.rows && !rows.value.data != !levels.value.data) || !b->level_weight != !b->root_weight;
    if (call->failed) return;
    const big most = rows.longest < levels.runs ? rows.longest : levels.runs;
    b->place_of_run = zeros(call, levels.runs, 4), b->touched_run = zeros(call, most, 4), b->unit = zeros(call, most, 8);
    b->sorted = zeros(call, b->met.border, 8);
    vec *room = zeros(call, 2 * most * levels.ranks + 4 * levels.width, sizeof(vec));
    if (room) EACH(side, 0, 2) {
        b->on_a[side] = room, room += most * levels.ranks;
        b->on_b[side] = room, room += levels.width;
        b->solved[side] = room, room += levels.width;
    }
}
