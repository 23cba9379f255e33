"""The one thing pyproject.toml cannot say portably: C extensions that an install may go without."""

import os
from glob import glob

from setuptools import Extension, setup

kernels = [
    Extension(
        f"leastwise.kernels._{name}",
        sources=[f"src/leastwise/kernels/{name}.c"],
        depends=glob("src/leastwise/kernels/*.h"),
        extra_compile_args=["-O3", "-ffp-contract=fast", "-fno-math-errno"],
        libraries=[] if os.name == "nt" else ["m"],
        py_limited_api=True,
        optional=True,
    )
    for name in ("fused", "effects")
]
setup(ext_modules=kernels, options={"bdist_wheel": {"py_limited_api": "cp311"}})
