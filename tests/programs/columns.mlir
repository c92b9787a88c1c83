gpu.module @columns {
  gpu.func @columns(%out: memref<8x65536xf32>, %in: memref<64x65536xf32>, %step: f32) kernel {
    %x = gpu.global_id x
    affine.for %i = 0 to 8 {
      affine.for %k = 0 to 64 {
        %value = affine.load %in[%k, symbol(%x)] : memref<64x65536xf32>
        %old = affine.load %out[%i, symbol(%x)] : memref<8x65536xf32>
        %new = math.fma %old, %step, %value : f32
        affine.store %new, %out[%i, symbol(%x)] : memref<8x65536xf32>
      }
    }
    gpu.return
  }
}
