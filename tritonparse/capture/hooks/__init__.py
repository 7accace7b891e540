"""Where the tracer joins Triton and PyTorch. Each module has `install(patches, recorder)`.

Nearly all of this is private to those libraries, so hooks test for attributes, never for versions. None
sets a Triton launch hook: that would shut out Proton on Triton 3.4, and turn off Inductor's static launcher.
"""
