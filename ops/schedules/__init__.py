"""How the heavy primitives are split into the stages of kernel templates."""
