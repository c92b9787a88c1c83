// Scale, add a bias and clamp at zero, as three loops through a temporary. A thread has a row of 16 channels.
gpu.module @activation {
  gpu.func @activation(%out: memref<524288x16xf32>, %in: memref<524288x16xf32>, %bias: memref<16xf32>,
                       %scale: f32) kernel {
    %row = gpu.global_id x
    %zero = arith.constant 0.0 : f32
    %scaled = memref.alloca() : memref<16xf32>
    affine.for %i = 0 to 16 {
      %value = affine.load %in[symbol(%row), %i] : memref<524288x16xf32>
      %product = arith.mulf %value, %scale : f32
      affine.store %product, %scaled[%i] : memref<16xf32>
    }
    affine.for %i = 0 to 16 {
      %value = affine.load %scaled[%i] : memref<16xf32>
      %shift = affine.load %bias[%i] : memref<16xf32>
      %sum = arith.addf %value, %shift : f32
      affine.store %sum, %out[symbol(%row), %i] : memref<524288x16xf32>
    }
    affine.for %i = 0 to 16 {
      %value = affine.load %out[symbol(%row), %i] : memref<524288x16xf32>
      %clamped = arith.maxnumf %value, %zero : f32
      affine.store %clamped, %out[symbol(%row), %i] : memref<524288x16xf32>
    }
    gpu.return
  }
}
