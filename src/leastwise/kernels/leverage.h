/* The diagonal of the effects' hat matrix, on the cell table. */

/* S⁺ is `inverse` before the border, and the diagonal `beyond` stands in for it after. */
typedef struct {
    const double *inverse, *beyond;
} Metric;

static Met take_metric(Call *call, Cells cells, PyObject *inverse, PyObject *beyond, Metric *metric) {
    big border = cells.width - take(call, beyond, 'd', 1, -1, 0).size;
    *metric = (Metric){table(call, inverse, 'd', border, border, 0), table(call, beyond, 'd', 1, -1, 0)};
    return new_met(call, cells, border);
}

/* Rows of S⁺ go four at a time, and so share each load. Past the last, one is taken again. */
#define FOURTH(met, first, r) (met).column[(first) + (r) < (met).dense ? (first) + (r) : (first)]

INLINE void leverage_runs(Cells cells, Met met, Metric metric, Array out, double *solved) {
    const big border = met.border, ranks = cells.ranks;
    EACH(run, 0, cells.runs) {
        IN_RUN(run);
        double own[2][MAX_PARTS][MAX_PARTS];
        meet(cells, first, end, unit, &met);
        EACH(j, 0, ranks) {
            const double *cross = met.cross + j * cells.width;
            for (big s = 0; s < met.dense; s += 4) {
                const double *row[4];
                double sum[4] = {0};
                EACH(r, 0, 4) row[r] = metric.inverse + FOURTH(met, s, r) * border;
                EACH(t, 0, met.dense) EACH(r, 0, 4) sum[r] += row[r][met.column[t]] * cross[met.column[t]];
                EACH(r, 0, 4) solved[FOURTH(met, s, r) * ranks + j] = sum[r];
            }
            EACH(s, met.dense, met.count) solved[met.column[s] * ranks + j] = metric.beyond[met.column[s] - border] * cross[met.column[s]];
            EACH(l, 0, ranks) EACH(side, 0, 2) {
                double sum = 0;
                EACH(s, side * met.dense, side ? met.count : met.dense) sum += solved[met.column[s] * ranks + j] * CROSS(l, met.column[s]);
                own[side][j][l] = sum;
            }
        }
        EACH(c, first, end) {
            double part[2] = {0, 0};
            EACH(j, 0, ranks) {
                part[0] += BASIS(j, c) * BASIS(j, c);
                EACH(l, 0, ranks) EACH(side, 0, 2) part[side] += BASIS(j, c) * own[side][j][l] * BASIS(l, c);
            }
            EACH(f, 0, cells.index.rows) {
                big column = INDEX(f, c);
                double sum = column < border ? 0 : metric.beyond[column - border] * VALUE(f, c);
                if (column < border) EACH(g, 0, cells.index.rows) if (INDEX(g, c) < border) sum += metric.inverse[column * border + INDEX(g, c)] * VALUE(g, c);
                EACH(j, 0, ranks) sum -= 2 * solved[column * ranks + j] * BASIS(j, c);
                part[column >= border] += sum * VALUE(f, c);
            }
            EACH(side, 0, 2) ROW(double, out, side)[c] = part[side];
        }
        forget(cells, &met);
    }
}

WIDE static void leverage_any(Cells cells, Met met, Metric metric, Array out, double *solved) {
    SPECIALISED(leverage_runs(cells, met, metric, out, solved));
}

static PyObject *leverages(PyObject *module, PyObject *arguments) {
    PyObject *a[4];
    if (!PyArg_ParseTuple(arguments, "OOOO", a, a + 1, a + 2, a + 3)) return NULL;
    Call call = {0};
    Metric metric;
    Cells cells = take_cells(&call, a[0]);
    Met met = take_metric(&call, cells, a[1], a[2], &metric);
    Array out = take(&call, a[3], 'D', 2, cells.index.size, 0);
    double *solved = zeros(&call, call.failed ? 0 : cells.width * cells.ranks, 8);
    RUN(call, in_range(cells), leverage_any(cells, met, metric, out, solved))
    return finish(&call, 0);
}
