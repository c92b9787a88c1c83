// A 9 by 9 filter over an image with a border. A thread has one column, and 8 rows.
gpu.module @blur {
  gpu.func @blur(%out: memref<2048x2048xf32>, %in: memref<2056x2056xf32>, %weights: memref<9x9xf32>) kernel {
    %x = gpu.global_id x
    %strip = gpu.global_id y
    %zero = arith.constant 0.0 : f32
    affine.for %i = 0 to 8 {
      %total = affine.for %r = 0 to 9 iter_args(%above = %zero) -> f32 {
        %line = affine.for %s = 0 to 9 iter_args(%sum = %above) -> f32 {
          %pixel = affine.load %in[symbol(%strip) * 8 + %i + %r, symbol(%x) + %s] : memref<2056x2056xf32>
          %weight = affine.load %weights[%r, %s] : memref<9x9xf32>
          %next = math.fma %pixel, %weight, %sum : f32
          affine.yield %next : f32
        }
        affine.yield %line : f32
      }
      affine.store %total, %out[symbol(%strip) * 8 + %i, symbol(%x)] : memref<2048x2048xf32>
    }
    gpu.return
  }
}
