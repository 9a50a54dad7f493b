"""Stand-ins for PyTorch's operators, made of `repro.ops` and of steps that round alike on every device."""
