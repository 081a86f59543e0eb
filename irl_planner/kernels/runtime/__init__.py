"""How kernels are compiled, cached and launched, and on which device."""
