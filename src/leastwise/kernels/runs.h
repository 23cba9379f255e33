/* Loops over the cell table, whose rows come in runs that are each a whole level of A. */

typedef struct {
    const int64_t *bounds;
    big runs, longest, ranks, width; /* width is B's */
    Array basis, index, value;
} Cells;

#define INDEX(f, c) ROW(int32_t, cells.index, f)[c]
#define VALUE(f, c) (cells.value.data ? ROW(double, cells.value, f)[c] : 1.0)
/* With no basis given, it is the constant of length 1 in each run, which the caller has as `unit`. */
#define BASIS(j, c) (cells.basis.data ? ROW(double, cells.basis, j)[c] : unit)
#define EACH_CELL(c) EACH(c, first, end) EACH(f, 0, cells.index.rows)
#define IN_RUN(run)                                                     \
    const big first = cells.bounds[run], end = cells.bounds[(run) + 1]; \
    const double unit = 1 / sqrt(end - first)

/* Compiles the statement again for the commonest shapes, in which loops over parts then vanish. */
#define AS(parts, rank, statement) /* A rank of 0 is for no basis. */                                    \
    if (cells.index.rows == (parts) && !cells.value.data && (cells.basis.data ? cells.ranks : 0) == (rank)) { \
        cells.index.rows = (parts), cells.value.data = NULL, cells.ranks = (rank) ? (rank) : 1;          \
        if (!(rank)) cells.basis.data = NULL;                                                            \
        else if (!cells.basis.data) __builtin_unreachable();                                             \
        statement;                                                                                       \
    } else
#define SPECIALISED(statement) AS(1, 0, statement) AS(2, 0, statement) AS(1, 1, statement) AS(1, 2, statement) statement

static Cells take_cells(Call *call, PyObject *fields) {
    PyObject *a[4];
    Cells cells = {0};
    if ((call->failed = !PyArg_ParseTuple(fields, "OOOOn", a, a + 1, a + 2, a + 3, &cells.width))) return cells;
    Array bounds = take(call, a[0], 'q', 1, -1, 0);
    cells.index = take(call, a[2], 'i', -1, -1, 0);
    cells.basis = take(call, a[1], 'd', -1, cells.index.size, 1);
    cells.value = take(call, a[3], 'd', cells.index.rows, cells.index.size, 1);
    cells.bounds = (int64_t *)bounds.data, cells.runs = bounds.size - 1, cells.ranks = cells.basis.data ? cells.basis.rows : 1;
    call->failed = call->failed || cells.width < 0 || cells.ranks < 1 || cells.ranks > MAX_PARTS || (cells.longest = longest_run(bounds, cells.index.size)) < 0;
    return cells;
}

static int in_range(Cells cells) {
    big first = cells.bounds[0], size = cells.bounds[cells.runs] - first;
    EACH(f, 0, cells.index.rows) if (outside(&INDEX(f, first), size, cells.width)) return 0;
    return 1;
}

INLINE void sweep_runs(Cells cells, const vec *v, Array along, vec *out, vec *fit) {
    EACH(run, 0, cells.runs) {
        IN_RUN(run);
        vec on[MAX_PARTS];
        on[0] = ZERO;
        if (!v) EACH(j, 0, cells.ranks) on[j] = ROW(vec, along, j)[run];
        if (v) EACH(j, 0, cells.ranks) {
            vec sum = ZERO;
            EACH(c, first, end) {
                if (!j) {
                    vec row = ZERO;
                    EACH(f, 0, cells.index.rows) row = f ? row + v[INDEX(f, c)] * VALUE(f, c) : v[INDEX(f, c)] * VALUE(f, c);
                    fit[c - first] = row;
                }
                if (cells.basis.data) sum += fit[c - first] * BASIS(j, c);
                else sum += fit[c - first];
            }
            on[j] = sum * (cells.basis.data ? 1 : unit);
            if (along.data) ROW(vec, along, j)[run] = on[j];
        }
        const vec mean = on[0] * unit;
        if (out) EACH(c, first, end) {
            vec left = v ? fit[c - first] : ZERO;
            if (cells.basis.data) EACH(j, 0, cells.ranks) left -= on[j] * BASIS(j, c);
            else left -= mean;
            EACH(f, 0, cells.index.rows) out[INDEX(f, c)] += left * VALUE(f, c);
        }
    }
}

WIDE static void sweep_any(Cells cells, const vec *v, Array along, vec *out, vec *fit) { SPECIALISED(sweep_runs(cells, v, along, out, fit)); }

static PyObject *sweep(PyObject *module, PyObject *arguments) {
    PyObject *a[4];
    if (!PyArg_ParseTuple(arguments, "OOOO", a, a + 1, a + 2, a + 3)) return NULL;
    Call call = {0};
    Cells cells = take_cells(&call, a[0]);
    const vec *v = table(&call, a[1], 'd', cells.width, LANES, 1);
    Array along = take(&call, a[2], 'D', cells.ranks, cells.runs * LANES, 1);
    vec *out = table(&call, a[3], 'D', cells.width, LANES, 1);
    vec *fit = zeros(&call, cells.longest, sizeof(vec));
    RUN(call, (v || along.data) && in_range(cells), sweep_any(cells, v, along, out, fit))
    return finish(&call, 0);
}

/* The columns of B that some rows have, those before `border` first; and for a run, their products with its basis. */
typedef struct {
    big border, dense, count;
    int32_t *column, *spare;
    int16_t *seen;
    double *cross;
} Met;

static Met new_met(Call *call, Cells cells, big border) {
    big width = call->failed ? 0 : cells.width;
    call->failed |= border < 0 || border > width;
    return (Met){border, 0, 0, zeros(call, width, 4), zeros(call, width, 4), zeros(call, width, 2), zeros(call, width * cells.ranks, 8)};
}

#define CROSS(j, column) met.cross[(j) * cells.width + (column)]

/* With a `unit`, the rows are one run, whose products are summed too. */
INLINE void meet(Cells cells, big first, big end, double unit, Met *met) {
    big dense = 0, others = 0;
    EACH_CELL(c) {
        const int32_t column = INDEX(f, c), fresh = !met->seen[column];
        met->seen[column] = 1;
        if (column < met->border) met->column[dense] = column, dense += fresh;
        else met->spare[others] = column, others += fresh;
        if (unit) EACH(j, 0, cells.ranks) met->cross[j * cells.width + column] += VALUE(f, c) * BASIS(j, c);
    }
    EACH(s, 0, others) met->column[dense + s] = met->spare[s];
    met->dense = dense, met->count = dense + others;
}

INLINE void forget(Cells cells, Met *met) {
    EACH(s, 0, met->count) {
        met->seen[met->column[s]] = 0;
        EACH(j, 0, cells.ranks) met->cross[j * cells.width + met->column[s]] = 0;
    }
}

INLINE big schur_runs(Cells cells, Met met, double *dense, double *diagonal, Array ends, double *weight) {
    const big border = met.border;
    big edges = ends.size ? 0 : -1;
    EACH(run, 0, cells.runs) {
        IN_RUN(run);
        meet(cells, first, end, unit, &met);
        EACH_CELL(c) {
            big column = INDEX(f, c);
            diagonal[column] += VALUE(f, c) * VALUE(f, c);
            EACH(g, 0, cells.index.rows) if (INDEX(g, c) < border) dense[column * border + INDEX(g, c)] += VALUE(f, c) * VALUE(g, c);
        }
        EACH(s, 0, met.count) {
            const big column = met.column[s];
            double own[MAX_PARTS], *row = dense + column * border;
            EACH(j, 0, cells.ranks) own[j] = CROSS(j, column), diagonal[column] -= own[j] * own[j];
            if (border > 8 * met.dense) {
                EACH(t, 0, met.dense) EACH(j, 0, cells.ranks) row[met.column[t]] -= own[j] * CROSS(j, met.column[t]);
                continue;
            }
            big t = 0;
            for (; t + LANES <= border; t += LANES) EACH(j, 0, cells.ranks) *(vec *)(row + t) -= own[j] * *(vec *)&CROSS(j, t);
            for (; t < border; t++) EACH(j, 0, cells.ranks) row[t] -= own[j] * CROSS(j, t);
        }
        const big large = met.count - met.dense;
        if (edges >= 0 && edges + large * (large - 1) / 2 > ends.size) edges = -1;
        if (edges >= 0) EACH(s, met.dense, met.count) EACH(t, met.dense, s) {
            ROW(int32_t, ends, 0)[edges] = met.column[s] - border, ROW(int32_t, ends, 1)[edges] = met.column[t] - border;
            weight[edges] = 0;
            EACH(j, 0, cells.ranks) weight[edges] += CROSS(j, met.column[s]) * CROSS(j, met.column[t]);
            edges++;
        }
        forget(cells, &met);
    }
    return edges;
}

WIDE static big schur_any(Cells cells, Met met, double *dense, double *diagonal, Array ends, double *weight) {
    SPECIALISED(return schur_runs(cells, met, dense, diagonal, ends, weight));
}

static PyObject *schur(PyObject *module, PyObject *arguments) {
    PyObject *a[5];
    big border, edges = 0;
    if (!PyArg_ParseTuple(arguments, "OnOOOO", a, &border, a + 1, a + 2, a + 3, a + 4)) return NULL;
    Call call = {0};
    Cells cells = take_cells(&call, a[0]);
    Met met = new_met(&call, cells, border);
    double *dense = table(&call, a[1], 'D', cells.width, border, 0), *diagonal = table(&call, a[2], 'D', 1, cells.width, 0);
    Array ends = take(&call, a[3], 'I', 2, -1, 0);
    double *weight = table(&call, a[4], 'D', 1, ends.size, 0);
    RUN(call, in_range(cells), edges = schur_any(cells, met, dense, diagonal, ends, weight))
    return finish(&call, edges);
}

WIDE static void sum_runs(Array bounds, Array left, Array right, Array out) {
    const int64_t *at = ROW(int64_t, bounds, 0);
    EACH(j, 0, out.rows) {
        const double *a = ROW(double, left, j), *b = right.data ? ROW(double, right, j) : NULL;
        EACH(run, 0, out.size) {
            vec lanes = ZERO;
            big i = at[run];
            for (; i + LANES <= at[run + 1]; i += LANES) lanes += b ? *(vec *)(a + i) * *(vec *)(b + i) : *(vec *)(a + i);
            double sum = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
            for (; i < at[run + 1]; i++) sum += b ? a[i] * b[i] : a[i];
            ROW(double, out, j)[run] = sum;
        }
    }
}

static PyObject *run_sums(PyObject *module, PyObject *arguments) {
    PyObject *a[4];
    if (!PyArg_ParseTuple(arguments, "OOOO", a, a + 1, a + 2, a + 3)) return NULL;
    Call call = {0};
    Array bounds = take(&call, a[0], 'q', 1, -1, 0), left = take(&call, a[1], 'd', -1, -1, 0);
    Array right = take(&call, a[2], 'd', left.rows, left.size, 1), out = take(&call, a[3], 'D', left.rows, bounds.size - 1, 0);
    RUN(call, longest_run(bounds, left.size) >= 0, sum_runs(bounds, left, right, out))
    return finish(&call, 0);
}
