/* The loop for columns in slots, as Indexed in linear.py has them. tiles.h includes it.
 *
 * A slot is fixed if its place has a stride of 0. Pairs of those take whole vectors, and the others go row by row. */

#define PLACE(slot) (places + (slot) * TILE)
#define VALUES(slot) ((const double *)(x + (slot) * VECTORS))
#define FIXED(slot) (slots->places[slot].stride == 0)

/* x′Ax for each row of the tile. */
TARGET static void NAME(form)(const Job *job, const Slots *slots, const int32_t *places, const vec *x,
                              const double *table, vec *out) {
    EACH(v) out[v] = (vec){0};
    for (int a = 0; a < job->inputs; a++) {
        vec sum[VECTORS] = {{0}};
        for (int b = a; b < job->inputs; b++) {
            const double times = a == b ? 1 : 2;
            if (FIXED(a) && FIXED(b)) EACH(v) sum[v] += times * table[*PLACE(a) * slots->side + *PLACE(b)] * x[b * VECTORS + v];
            else for (int i = 0; i < TILE; i++) ((double *)sum)[i] += times * table[PLACE(a)[i] * slots->side + PLACE(b)[i]] * VALUES(b)[i];
        }
        EACH(v) out[v] += sum[v] * x[a * VECTORS + v];
    }
}

/* fourth[c] += weight (x′c)⁴ for each contrast, a vector of contrasts at a time. */
TARGET static void NAME(fourths)(const Job *job, const Slots *slots, const int32_t *places, const vec *x,
                                 const double *weight) {
    for (Py_ssize_t first = 0; first < slots->contrast_count; first += 2 * LANES) {
        vec sum[2] = {{0}};
        for (int i = 0; i < TILE; i++) {
            vec along[2] = {{0}};
            for (int s = 0; s < job->inputs - 1; s++) {
                const vec *row = (const vec *)(slots->contrasts + PLACE(s)[i] * slots->contrast_count + first);
                UNROLLED(h, 2) along[h] += VALUES(s)[i] * row[h];
            }
            UNROLLED(h, 2) sum[h] += (along[h] * along[h]) * (along[h] * along[h]) * weight[i];
        }
        UNROLLED(h, 2) ((vec *)(job->fourth + first))[h] += sum[h];
    }
}

/* Adds each row's products to its table, in either of their two cells. Gives the largest leverage, or −1 if a place is
 * outside the table. */
TARGET static double NAME(indexed)(const Job *job, const Slots *slots) {
    const int count = job->inputs;
    vec *x = (vec *)job->x, *residual = x + (count - 1) * VECTORS;
    int32_t *places = (int32_t *)job->z;
    double largest = 0;
    for (Py_ssize_t start = 0; start < job->size; start += TILE) {
        const int rows = job->size - start < TILE ? (int)(job->size - start) : TILE;
        vec sum[VECTORS] = {{0}}, weight[VECTORS], leverage[VECTORS];
        int outside = 0;
        for (int s = 0; s < count; s++) {
            NAME(load)(job->columns[s], job->shift[s], start, rows, x + s * VECTORS);
            if (!FIXED(s)) memcpy(PLACE(s), slots->places[s].data + 4 * start, 4 * rows);
            else if (!start) for (int i = 0; i < TILE; i++) PLACE(s)[i] = *(const int32_t *)slots->places[s].data;
            for (int i = 0; i < TILE; i++) outside |= (uint32_t)PLACE(s)[i] >= (uint32_t)slots->side;
        }
        if (outside) return -1;
        for (int s = 0; slots->residual && s < count; s++) {
            if (FIXED(s)) EACH(v) sum[v] += slots->residual[*PLACE(s)] * x[s * VECTORS + v];
            else for (int i = 0; i < TILE; i++) ((double *)sum)[i] += slots->residual[PLACE(s)[i]] * VALUES(s)[i];
        }
        if (slots->residual) EACH(v) residual[v] = sum[v];
        if (job->scale.data) NAME(load)(job->scale, 0, start, rows, weight);
        for (int s = 0; job->scale.data && s < count; s++) EACH(v) x[s * VECTORS + v] *= weight[v];
        if (slots->counts.data) NAME(load)(slots->counts, 0, start, rows, weight);
        else EACH(v) weight[v] = (vec){0} + 1;
        if (job->power > 0) {
            NAME(form)(job, slots, places, x, slots->hat, leverage);
            for (int i = 0; i < TILE; i++) largest = ((double *)leverage)[i] > largest ? ((double *)leverage)[i] : largest;
        }
        for (int times = 0; times < job->power; times++)
            EACH(v) weight[v] *= KEEP(leverage[v] < job->full_leverage, 1 / (1 - leverage[v]));
        if (job->power == 1) {
            NAME(fourths)(job, slots, places, x, (double *)weight);
            NAME(form)(job, slots, places, x, slots->tail, sum);
            EACH(v) job->fourth[slots->contrast_count] += NAME(across)(sum[v] * sum[v] * weight[v]);
        }
        if (job->power >= 0) EACH(v) weight[v] *= residual[v] * residual[v];
        const int used = count - (job->power >= 0);
        for (int a = 0; a < used; a++) {
            EACH(v) sum[v] = weight[v] * x[a * VECTORS + v];
            for (int b = a; b < used; b++) {
                vec total = {0};
                if (slots->groups) for (int i = 0; i < rows; i++) {
                    const Py_ssize_t line = slots->groups[start + i] * slots->side + PLACE(a)[i];
                    job->out[line * slots->side + PLACE(b)[i]] += ((double *)sum)[i] * VALUES(b)[i];
                } else if (FIXED(a) && FIXED(b)) {
                    EACH(v) total += sum[v] * x[b * VECTORS + v];
                    job->out[*PLACE(a) * slots->side + *PLACE(b)] += NAME(across)(total);
                } else for (int i = 0; i < rows; i++)
                    job->out[PLACE(a)[i] * slots->side + PLACE(b)[i]] += ((double *)sum)[i] * VALUES(b)[i];
            }
        }
    }
    return largest;
}

#undef PLACE
#undef VALUES
#undef FIXED
