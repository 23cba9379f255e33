/* Loops for absorbed effects, which gather and scatter by level. sparse.py holds their twins, and absorbing.py says what
 * each one computes.
 *
 * A is the effect with most levels, and B holds the others. Rows come in runs, each a whole level of A. Several columns
 * are carried at once as the lanes of a vector, so that one cache line serves them all. */

#define Py_LIMITED_API 0x030B0000
#include <Python.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { LANES = 4, MAX_PARTS = 16, MOST_HELD = 3 * MAX_PARTS + 8, AHEAD = 32, CACHED = 1 << 13 };

typedef double vec __attribute__((vector_size(8 * LANES), aligned(8)));
typedef int64_t mask __attribute__((vector_size(8 * LANES))); /* what comparing two vectors gives */
typedef Py_ssize_t big;
static const vec ZERO;

#define EACH(i, low, high) for (big i = (low); i < (high); i++)
/* The address may lie past the end of the array, which a prefetch allows and pointer arithmetic does not. */
#define PREFETCH(pointer, bytes) __builtin_prefetch((const void *)((uintptr_t)(pointer) + (bytes)))
#define INLINE static inline __attribute__((always_inline))
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__)
#if __GNUC__ >= 12 /* It can then ask for fused multiplication too. */
#define WIDE __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define WIDE __attribute__((target_clones("avx2", "default")))
#endif
#else
#define WIDE
#endif

#include "arguments.h"
#include "rows.h"
#include "runs.h"
#include "leverage.h"
#include "blocks.h"
#include "lanczos.h"
#include "laplacian.h"

static PyMethodDef methods[] = {
    {"tally", tally, METH_VARARGS, NULL},
    {"gather", gather, METH_VARARGS, NULL},
    {"look_up", look_up, METH_VARARGS, NULL},
    {"compress", compress, METH_VARARGS, NULL},
    {"put", put, METH_VARARGS, NULL},
    {"places", places, METH_VARARGS, NULL},
    {"mix", mix, METH_VARARGS, NULL},
    {"components", components, METH_VARARGS, NULL},
    {"subtract", subtract, METH_VARARGS, NULL},
    {"sweep", sweep, METH_VARARGS, NULL},
    {"run_sums", run_sums, METH_VARARGS, NULL},
    {"schur", schur, METH_VARARGS, NULL},
    {"leverages", leverages, METH_VARARGS, NULL},
    {"block_powers", block_powers, METH_VARARGS, NULL},
    {"laplacian", laplacian, METH_VARARGS, NULL},
    {"eliminate", eliminate, METH_VARARGS, NULL},
    {"substitute", substitute, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_effects", NULL, -1, methods, NULL, NULL, NULL, NULL};

PyMODINIT_FUNC PyInit__effects(void) { return PyModule_Create(&definition); }
