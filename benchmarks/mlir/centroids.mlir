// The squared distance from each point to each of 32 centres, as in k-means. A thread has one point.
gpu.module @centroids {
  gpu.func @centroids(%out: memref<32x131072xf32>, %points: memref<96x131072xf32>, %centres: memref<32x96xf32>) kernel {
    %point = gpu.global_id x
    %zero = arith.constant 0.0 : f32
    affine.for %centre = 0 to 32 {
      %distance = affine.for %axis = 0 to 96 iter_args(%sum = %zero) -> f32 {
        %here = affine.load %points[%axis, symbol(%point)] : memref<96x131072xf32>
        %there = affine.load %centres[%centre, %axis] : memref<32x96xf32>
        %difference = arith.subf %here, %there : f32
        %next = math.fma %difference, %difference, %sum : f32
        affine.yield %next : f32
      }
      affine.store %distance, %out[%centre, symbol(%point)] : memref<32x131072xf32>
    }
    gpu.return
  }
}
