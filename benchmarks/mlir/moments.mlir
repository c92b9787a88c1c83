// Each column's sum, sum of squares and largest value, as three loops.
gpu.module @moments {
  gpu.func @moments(%sums: memref<131072xf32>, %squares: memref<131072xf32>, %peaks: memref<131072xf32>,
                    %table: memref<128x131072xf32>) kernel {
    %column = gpu.global_id x
    affine.for %row = 0 to 128 {
      %value = affine.load %table[%row, symbol(%column)] : memref<128x131072xf32>
      %old = affine.load %sums[symbol(%column)] : memref<131072xf32>
      %new = arith.addf %old, %value : f32
      affine.store %new, %sums[symbol(%column)] : memref<131072xf32>
    }
    affine.for %row = 0 to 128 {
      %value = affine.load %table[%row, symbol(%column)] : memref<128x131072xf32>
      %old = affine.load %squares[symbol(%column)] : memref<131072xf32>
      %new = math.fma %value, %value, %old : f32
      affine.store %new, %squares[symbol(%column)] : memref<131072xf32>
    }
    affine.for %row = 0 to 128 {
      %value = affine.load %table[%row, symbol(%column)] : memref<128x131072xf32>
      %old = affine.load %peaks[symbol(%column)] : memref<131072xf32>
      %new = arith.maxnumf %old, %value : f32
      affine.store %new, %peaks[symbol(%column)] : memref<131072xf32>
    }
    gpu.return
  }
}
