// C += A B. A thread has one column of C, and 8 of its rows.
gpu.module @product {
  gpu.func @product(%c: memref<1024x1024xf32>, %a: memref<1024x1024xf32>, %b: memref<1024x1024xf32>) kernel {
    %column = gpu.global_id x
    %strip = gpu.global_id y
    affine.for %i = 0 to 8 {
      affine.for %k = 0 to 1024 {
        %left = affine.load %a[symbol(%strip) * 8 + %i, %k] : memref<1024x1024xf32>
        %right = affine.load %b[%k, symbol(%column)] : memref<1024x1024xf32>
        %old = affine.load %c[symbol(%strip) * 8 + %i, symbol(%column)] : memref<1024x1024xf32>
        %new = math.fma %left, %right, %old : f32
        affine.store %new, %c[symbol(%strip) * 8 + %i, symbol(%column)] : memref<1024x1024xf32>
      }
    }
    gpu.return
  }
}
