"""The route for independent rows with no absorbed effects, where the kernels sum one block after another."""
