"""Inner loops on arrays. Each is written in C and has a twin on NumPy, which serves where the C was not built.

Notation. Z is an n × m matrix that is never stored: `MappedRows` gives it as a linear map of some columns. Where
Z = [Q e], a row has the coordinates q in an orthonormal basis, the residual e, and the leverage h = |q|². Among
absorbed effects, A is the one with most levels and B holds all the others. An array has a row for each column of the
matrix that it stands for, so an n × m matrix has the shape (m, n).

    mapped_rows   the types that the kernels for Z take and return
    dispatch      Z itself, Z′Z, the sandwich's meat and sums by group, sent to C or to BLAS by the model's width
    blas          their twins on NumPy and BLAS
    indexed       the same sums where a factor's dummies share one slot
    cell_table    the types that the kernels for absorbed effects take and return
    absorbing     those kernels, sent to C if it was built
    sparse        their twins on SciPy's sparse matrices
    blocks        each cluster's own block of the hat matrix, and its inverse powers
    doubled       double-double arithmetic (Dekker 1971; Ozaki, Ogita, Oishi and Rump 2012)
"""

from leastwise.kernels.dispatch import all_finite, fused_width, gram, in_use, lengths, sandwich, scatter, transform

__all__ = ["all_finite", "fused_width", "gram", "in_use", "lengths", "sandwich", "scatter", "transform"]
