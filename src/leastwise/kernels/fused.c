/* The fused kernel for narrow models: checks its arguments, lets go of the interpreter lock and runs the loops in
 * tiles.h with the widest vectors that the processor has. blas.py is its twin, and no statistics live in either. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { TILE = 64, RUN = 64 * TILE, MAX_WIDTH = 128 };

#define LAST_OF_RUN(job, start) (((start) + TILE) % RUN == 0 || (start) + TILE >= (job)->size)
/* The address may lie past the end of the array, which a prefetch allows and pointer arithmetic does not. */
#define PREFETCH(pointer, bytes) __builtin_prefetch((const void *)((uintptr_t)(pointer) + (bytes)))

/* Left alone, GCC loads an operand afresh for each product, and the loads then set the pace. */
#if defined(__x86_64__)
#define IN_REGISTERS(a, b) __asm__("" : "+v"(a), "+v"(b))
#else
#define IN_REGISTERS(a, b)
#endif

typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));

typedef struct {
    const char *data;
    Py_ssize_t stride;
} Column;

/* The non-zero entries in one column of a matrix. */
typedef struct {
    int count, row[MAX_WIDTH];
    double value[MAX_WIDTH];
} Sparse;

typedef struct {
    Py_ssize_t size;
    int inputs, outputs, in_place;
    Column columns[MAX_WIDTH], scale;
    const double *shift;
    Sparse map[MAX_WIDTH], contrasts[MAX_WIDTH];
    int contrast_count, power, first;
    double full_leverage;
    double *out, *fourth;
    double *x, *z, *sums; /* scratch: two tiles, and the running sums */
    void *scratch;
    int held;
    Py_buffer buffers[2 * MAX_WIDTH + 10];
} Job;

/* What a job needs besides, if its columns are in slots. Each table has `side` rows. */
typedef struct {
    Column places[MAX_WIDTH], counts;
    Py_ssize_t side, contrast_count;
    const double *residual, *hat, *tail, *contrasts;
    const int32_t *groups; /* each row's table, if there are several */
    Py_ssize_t group_count;
} Slots;

typedef struct {
    const char *label;
    void (*transform)(const Job *);
    void (*gram)(const Job *);
    void (*lengths)(const Job *);
    double (*sandwich)(const Job *);
    void (*scatter)(const Job *, const int32_t *, const int64_t *, const int64_t *, Py_ssize_t);
    int (*all_finite)(Column, Py_ssize_t);
    double (*indexed)(const Job *, const Slots *);
} Loops;

#define LANES 2
#define TARGET
#define NAME(name) name##_portable
#define LABEL "portable"
#include "tiles.h"

#if defined(__x86_64__)
#define LANES 4
#define TARGET __attribute__((target("avx2,fma")))
#define NAME(name) name##_avx2
#define LABEL "AVX2"
#include "tiles.h"

#define LANES 8
#define TARGET __attribute__((target("avx512f,avx512dq,fma")))
#define NAME(name) name##_avx512
#define LABEL "AVX-512"
#include "tiles.h"
#endif

static const Loops *loops;

/* The widest loops that this processor runs, or those with the given label if it runs them. */
static const Loops *choose(const char *label) {
    const Loops *usable[3] = {&loops_portable};
    int count = 1;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) usable[count++] = &loops_avx2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) usable[count++] = &loops_avx512;
#endif
    for (int i = 0; i < count; i++)
        if (strcmp(usable[i]->label, label) == 0) return usable[i];
    return usable[count - 1];
}

static void *refuse(void) {
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_ValueError, "an array has the wrong type or shape for the kernel");
    return NULL;
}

/* Borrow an aligned array of 8-byte items, with a format among `formats`, until the job ends. */
static Py_buffer *hold(Job *job, PyObject *array, int flags, int dimensions, const char *formats) {
    Py_buffer *view = &job->buffers[job->held];
    if (PyErr_Occurred() || PyObject_GetBuffer(array, view, flags | PyBUF_FORMAT) < 0) return NULL;
    job->held++;
    /* NumPy marks an unaligned array with a prefix to its format. */
    int fits = view->ndim == dimensions && view->itemsize == (*formats == 'i' ? 4 : 8) && strchr(formats, view->format[0]);
    return fits ? view : refuse();
}

static int hold_column(Job *job, PyObject *array, Column *column) {
    Py_buffer *view = array ? hold(job, array, PyBUF_STRIDES, 1, "d") : NULL;
    if (view && job->size < 0) job->size = view->shape[0];
    if (!view || view->shape[0] != job->size) return 0;
    *column = (Column){view->buf, view->strides[0]};
    return 1;
}

static double *hold_output(Job *job, PyObject *array, Py_ssize_t rows, Py_ssize_t columns) {
    Py_buffer *view = hold(job, array, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE, columns < 0 ? 1 : 2, "d");
    return view && view->shape[0] == rows && (columns < 0 || view->shape[1] == columns) ? view->buf : NULL;
}

/* Read a matrix with `rows` rows, and return its number of columns or -1. */
static int hold_matrix(Job *job, PyObject *array, int rows, Sparse *columns) {
    Py_buffer *view = hold(job, array, PyBUF_C_CONTIGUOUS, 2, "d");
    if (!view || view->shape[0] != rows || view->shape[1] > MAX_WIDTH) return -1;
    for (int j = 0; j < view->shape[1]; j++) {
        Sparse *column = &columns[j];
        column->count = 0;
        for (int i = 0; i < rows; i++) {
            column->row[column->count] = i;
            column->value[column->count] = ((const double *)view->buf)[i * view->shape[1] + j];
            column->count += column->value[column->count] != 0;
        }
    }
    return (int)view->shape[1];
}

static Job *new_job(void) {
    Job *job = malloc(sizeof(Job));
    if (!job) return (Job *)PyErr_NoMemory();
    job->size = -1;
    job->held = 0;
    job->scratch = NULL;
    job->scale.data = NULL;
    return job;
}

static PyObject *end(Job *job, PyObject *result) {
    while (job->held) PyBuffer_Release(&job->buffers[--job->held]);
    free(job->scratch);
    free(job);
    return result ? result : refuse();
}

/* Read the four fields of a Linear, and make room for the tiles. The matrix may be left out. */
static int hold_linear(Job *job, PyObject *const *linear) {
    Py_ssize_t inputs = PySequence_Size(linear[0]);
    if (inputs < 1 || inputs > MAX_WIDTH) return 0;
    job->inputs = (int)inputs;
    for (int i = 0; i < inputs; i++) {
        PyObject *array = PySequence_GetItem(linear[0], i);
        int held = hold_column(job, array, &job->columns[i]);
        Py_XDECREF(array);
        if (!held) return 0;
    }
    Py_buffer *shift = hold(job, linear[1], PyBUF_C_CONTIGUOUS, 1, "d");
    if (!shift || shift->shape[0] != inputs) return 0;
    job->shift = shift->buf;
    job->outputs = 1;
    if (linear[2] && (job->outputs = hold_matrix(job, linear[2], job->inputs, job->map)) < 1) return 0;
    if (linear[3] != Py_None && !hold_column(job, linear[3], &job->scale)) return 0;

    job->in_place = job->inputs == job->outputs;
    for (int j = 0; j < job->outputs - 1; j++)
        job->in_place &= job->map[j].count == 1 && job->map[j].row[0] == j && job->map[j].value[0] == 1;

    /* Blocks of up to 4 columns reach past the last one, into columns of zeros. */
    size_t width = (job->inputs > job->outputs ? job->inputs : job->outputs) + 3, tile = width * TILE;
    job->scratch = calloc(2 * tile + 8 * width * (width + 4) / 2 + 8, sizeof(double));
    if (!job->scratch) return PyErr_NoMemory() != NULL;
    job->x = (double *)(((uintptr_t)job->scratch + 63) & ~(uintptr_t)63);
    job->z = job->x + tile;
    job->sums = job->z + tile;
    return 1;
}

static PyObject *run_linear(PyObject *arguments, void (*loop)(const Job *)) {
    PyObject *linear[4], *out;
    if (!PyArg_ParseTuple(arguments, "OOOOO", linear, linear + 1, linear + 2, linear + 3, &out)) return NULL;
    Job *job = new_job();
    if (!job) return NULL;
    const int square = loop == loops->gram;
    if (!hold_linear(job, linear) ||
        !(job->out = hold_output(job, out, loop == loops->lengths ? 1 : job->outputs, square ? job->outputs : job->size)))
        return end(job, NULL);
    if (square) memset(job->out, 0, sizeof(double) * job->outputs * job->outputs);
    Py_BEGIN_ALLOW_THREADS
    loop(job);
    Py_END_ALLOW_THREADS
    return end(job, Py_NewRef(Py_None));
}

static PyObject *transform(PyObject *module, PyObject *arguments) { return run_linear(arguments, loops->transform); }

static PyObject *gram(PyObject *module, PyObject *arguments) { return run_linear(arguments, loops->gram); }

static PyObject *lengths(PyObject *module, PyObject *arguments) { return run_linear(arguments, loops->lengths); }

static PyObject *sandwich(PyObject *module, PyObject *arguments) {
    PyObject *linear[4], *meat, *contrasts, *fourth;
    Job *job = new_job();
    if (!job) return NULL;
    if (!PyArg_ParseTuple(arguments, "OOOOOOOiid", linear, linear + 1, linear + 2, linear + 3, &meat, &contrasts,
                          &fourth, &job->power, &job->first, &job->full_leverage) ||
        !hold_linear(job, linear))
        return end(job, NULL);
    int k = job->outputs - 1;
    if (job->first < 0 || job->first > k || !(job->out = hold_output(job, meat, k, k)) ||
        (job->contrast_count = hold_matrix(job, contrasts, k, job->contrasts)) < 0 ||
        !(job->fourth = hold_output(job, fourth, job->contrast_count + 1, -1)))
        return end(job, NULL);
    memset(job->out, 0, sizeof(double) * k * k);
    double largest;
    Py_BEGIN_ALLOW_THREADS
    largest = loops->sandwich(job);
    Py_END_ALLOW_THREADS
    return end(job, PyFloat_FromDouble(largest));
}

static int hold_places(Job *job, PyObject *list, Column *places) {
    for (int s = 0; s < job->inputs; s++) {
        PyObject *array = PySequence_GetItem(list, s);
        Py_buffer *view = array ? hold(job, array, PyBUF_C_CONTIGUOUS, 1, "i") : NULL;
        Py_XDECREF(array);
        if (!view || (view->shape[0] != 1 && view->shape[0] != job->size)) return 0;
        places[s] = (Column){view->buf, view->shape[0] == 1 ? 0 : 4};
    }
    return 1;
}

static int within(const Py_buffer *indices, Py_ssize_t limit) {
    const Py_ssize_t size = indices->shape[0];
    const int32_t *narrow = indices->buf, last = limit > INT32_MAX ? INT32_MAX : (int32_t)limit - 1;
    int outside = 0;
    if (indices->itemsize == 4) for (Py_ssize_t i = 0; i < size; i++) outside |= (narrow[i] < 0) | (narrow[i] > last);
    else for (Py_ssize_t i = 0; i < size; i++) outside |= ((const uint64_t *)indices->buf)[i] >= (uint64_t)limit;
    return !outside;
}

static PyObject *indexed(PyObject *module, PyObject *arguments) {
    PyObject *linear[4] = {NULL}, *places, *counts, *residual, *out, *groups, *hat, *tail, *contrasts, *fourth = NULL;
    Slots slots = {0};
    Job *job = new_job();
    if (!job) return NULL;
    if (!PyArg_ParseTuple(arguments, "OOOOOOOnidOn|OOOOn", linear, linear + 1, linear + 3, &places, &counts, &residual,
                          &out, &slots.side, &job->power, &job->full_leverage, &groups, &slots.group_count, &hat, &tail,
                          &contrasts, &fourth, &slots.contrast_count) ||
        !hold_linear(job, linear) || !hold_places(job, places, slots.places) || slots.side < 1 ||
        (counts != Py_None && !hold_column(job, counts, &slots.counts)) ||
        (residual != Py_None && !(slots.residual = hold_output(job, residual, slots.side, -1))) ||
        slots.group_count < 1 || !(job->out = hold_output(job, out, slots.group_count * slots.side, slots.side)))
        return end(job, NULL);
    if (groups != Py_None) {
        const Py_buffer *codes = hold(job, groups, PyBUF_C_CONTIGUOUS, 1, "i");
        if (!codes || codes->shape[0] != job->size || !within(codes, slots.group_count)) return end(job, NULL);
        slots.groups = codes->buf;
    }
    if (job->power > 0 && (!fourth || slots.contrast_count < 0 || slots.contrast_count % 16 ||
                           !(slots.hat = hold_output(job, hat, slots.side, slots.side)) ||
                           !(slots.tail = hold_output(job, tail, slots.side, slots.side)) ||
                           !(slots.contrasts = hold_output(job, contrasts, slots.side, slots.contrast_count)) ||
                           !(job->fourth = hold_output(job, fourth, slots.contrast_count + 1, -1))))
        return end(job, NULL);
    double largest;
    Py_BEGIN_ALLOW_THREADS
    largest = loops->indexed(job, &slots);
    Py_END_ALLOW_THREADS
    return end(job, largest < 0 ? NULL : PyFloat_FromDouble(largest));
}

static PyObject *all_finite(PyObject *module, PyObject *array) {
    Job *job = new_job();
    if (!job) return NULL;
    if (!hold_column(job, array, job->columns)) return end(job, NULL);
    int finite;
    Py_BEGIN_ALLOW_THREADS
    finite = loops->all_finite(job->columns[0], job->size);
    Py_END_ALLOW_THREADS
    return end(job, PyBool_FromLong(finite));
}

static PyObject *scatter(PyObject *module, PyObject *arguments) {
    PyObject *a[8];
    if (!PyArg_ParseTuple(arguments, "OOOOOOOO", a, a + 1, a + 2, a + 3, a + 4, a + 5, a + 6, a + 7)) return NULL;
    Job *job = new_job();
    if (!job) return NULL;
    if (!hold_linear(job, a)) return end(job, NULL);
    Py_buffer *table = hold(job, a[4], PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE, 2, "d");
    Py_buffer *codes = hold(job, a[5], PyBUF_C_CONTIGUOUS, 1, "i");
    Py_buffer *left = hold(job, a[6], PyBUF_C_CONTIGUOUS, 1, "lq");
    Py_buffer *right = hold(job, a[7], PyBUF_C_CONTIGUOUS, 1, "lq");
    if (!right || codes->shape[0] != job->size || left->shape[0] != table->shape[1] ||
        right->shape[0] != table->shape[1])
        return end(job, NULL);
    job->out = table->buf;
    int fits;
    Py_BEGIN_ALLOW_THREADS
    fits = within(codes, table->shape[0]) && within(left, job->outputs) && within(right, job->outputs);
    if (fits) loops->scatter(job, codes->buf, left->buf, right->buf, table->shape[1]);
    Py_END_ALLOW_THREADS
    return end(job, fits ? Py_NewRef(Py_None) : NULL);
}

/* Name the instructions in use. The tests pass a label, to run the narrower loops too. */
static PyObject *instructions(PyObject *module, PyObject *arguments) {
    const char *label = NULL;
    if (!PyArg_ParseTuple(arguments, "|s", &label)) return NULL;
    if (label) loops = choose(label);
    return PyUnicode_FromString(loops->label);
}

static PyMethodDef methods[] = {
    {"transform", transform, METH_VARARGS, NULL},
    {"gram", gram, METH_VARARGS, NULL},
    {"lengths", lengths, METH_VARARGS, NULL},
    {"sandwich", sandwich, METH_VARARGS, NULL},
    {"indexed", indexed, METH_VARARGS, NULL},
    {"all_finite", all_finite, METH_O, NULL},
    {"scatter", scatter, METH_VARARGS, NULL},
    {"instructions", instructions, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_fused", NULL, -1, methods, NULL, NULL, NULL, NULL};

PyMODINIT_FUNC PyInit__fused(void) {
    loops = choose("");
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddIntConstant(module, "MAX_WIDTH", MAX_WIDTH) < 0) Py_CLEAR(module);
    return module;
}
