"""The ways to run products, convolutions, attention, reductions and sorts as kernels.

A device's `Tuning` chooses among them. These are the reasons for the defaults of the `cpu` set:

- Mesa turns each load or store into a branch and a scalar move for every lane and component, so
  the arithmetic per load decides the speed. Tiling in workgroup memory is slower there than no
  tiling at all.
- Those branches also dominate the time to compile a shader. A product therefore takes its sizes
  as parameters, so that a few shaders serve a whole network, and a large tile takes an epilogue
  only in a convolution. Elsewhere the bias, activation and residual fuse with the next kernel.
- Mesa masks every variable once in each iteration of a loop. So an iteration takes up to eight
  steps of a product's depth, or four keys of attention.
- A processor without AVX-512 has half the vector registers. On a Zen 3, a lower tile with no
  `fma` is a tenth quicker on floats and two fifths quicker on 4-bit weights.
- A narrow weight has one packing for all row counts, and is decoded in registers, once for each
  tile. A single row scales its sums instead of its weights. With AVX-512 on Mesa 26, one kernel
  serves 2 to 128 rows, and skips absent rows four at a time.
- The `cpu` set stores a padded copy of a convolution's image. The `gpu` set tests each pixel as
  it loads it instead, so that nothing runs between two layers.

In both sets a convolution is the direct sum, as an implicit matrix product. Winograd's transform
is not used, because one large pixel or weight would destroy its neighbours' digits. The direct
sum costs ResNet-18 2% more CPU time on Mesa 26.2, 6% more on Mesa 22.3, and about 30% more with
the tile for processors without AVX-512. Convolutions work channels-last, and element-wise
operators follow the order of their data, so a network is transposed only at its ends.
"""
