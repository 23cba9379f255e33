/* Borrowing and checking the arrays of a call to effects.c, and giving them back. */

/* An array of one or two dimensions, whose last is contiguous. None has no data. */
typedef struct {
    char *data;
    big rows, size, stride;
} Array;
#define ROW(type, array, row) ((type *)((array).data + (row) * (array).stride))

typedef struct {
    int held, scratches, failed;
    Py_buffer buffers[MOST_HELD];
    void *scratch[16];
} Call;

/* `kind` is d, i or q for doubles and 4- or 8-byte integers, and a capital if it is written to. -1 allows any extent. */
static Array take(Call *call, PyObject *object, char kind, big rows, big size, int optional) {
    Array none = {NULL, 0, 0, 0};
    if (call->failed || (optional && object == Py_None)) return none;
    int writes = kind < 'a';
    kind |= 32;
    Py_buffer *view = &call->buffers[call->held];
    if ((call->failed = !object || PyObject_GetBuffer(object, view, writes ? PyBUF_RECORDS : PyBUF_RECORDS_RO) < 0)) return none;
    call->held++;
    int last = view->ndim - 1;
    if ((call->failed = last < 0 || last > 1)) return none;
    Array array = {view->buf, last ? view->shape[0] : 1, view->shape[last], last ? view->strides[0] : 0};
    call->failed = !strchr(kind == 'd' ? "d" : "ilq", view->format[0]) || view->itemsize != (kind == 'i' ? 4 : 8) ||
                   (array.size > 1 && view->strides[last] != view->itemsize) || (rows >= 0 && rows != array.rows) ||
                   (size >= 0 && size != array.size);
    return call->failed ? none : array;
}

/* The same, for a table with no gaps between its rows. */
static void *table(Call *call, PyObject *object, char kind, big rows, big size, int optional) {
    Array array = take(call, object, kind, rows, size, optional);
    call->failed |= array.rows > 1 && array.size && array.stride != 8 * array.size;
    return array.data;
}

static void *zeros(Call *call, big count, size_t size) {
    void *memory = call->scratch[call->scratches++] = calloc(count + 1, size);
    if (!memory) call->failed = PyErr_NoMemory() == NULL;
    return memory;
}

static PyObject *finish(Call *call, long long result) {
    while (call->held) PyBuffer_Release(&call->buffers[--call->held]);
    while (call->scratches) free(call->scratch[--call->scratches]);
    if (!call->failed) return PyLong_FromLongLong(result);
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "an array has the wrong type, shape or range for the kernel");
    return NULL;
}

WIDE static int outside(const int32_t *codes, big size, big limit) {
    uint32_t largest = 0;
    EACH(i, 0, size) largest = (uint32_t)codes[i] > largest ? (uint32_t)codes[i] : largest;
    return size && (largest > INT32_MAX || (big)largest >= limit);
}

/* The longest of the runs between bounds that must rise strictly within 0 to `limit`, or -1. */
static big longest_run(Array bounds, big limit) {
    const int64_t *at = ROW(int64_t, bounds, 0);
    big longest = 0;
    if (!bounds.size || at[0] < 0 || at[bounds.size - 1] > limit) return -1;
    EACH(i, 1, bounds.size) {
        if (at[i] <= at[i - 1]) return -1;
        longest = at[i] - at[i - 1] > longest ? at[i] - at[i - 1] : longest;
    }
    return longest;
}

/* Runs the statement without the interpreter lock, unless an argument was refused or the condition fails. */
#define RUN(call, condition, statement)                     \
    if (!(call).failed) {                                   \
        Py_BEGIN_ALLOW_THREADS                              \
        if (!((call).failed = !(condition))) { statement; } \
        Py_END_ALLOW_THREADS                                \
    }
