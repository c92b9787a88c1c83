gpu.module @columns {
  gpu.func @columns(%out: memref<2x1024xf32>, %in: memref<4x1024xf32>, %step: f32) kernel {
    %x = gpu.global_id x
    affine.for %i = 0 to 2 {
      affine.for %k = 0 to 4 {
        %value = affine.load %in[%k, symbol(%x)] : memref<4x1024xf32>
        %old = affine.load %out[%i, symbol(%x)] : memref<2x1024xf32>
        %new = math.fma %old, %step, %value : f32
        affine.store %new, %out[%i, symbol(%x)] : memref<2x1024xf32>
      }
    }
    gpu.return
  }
}
