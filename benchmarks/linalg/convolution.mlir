// 64 filters of 3 by 3 over 16 images of 64 channels, which already have their border.
!images = memref<16x64x58x58xf32>
!filters = memref<64x64x3x3xf32>
!result = memref<16x64x56x56xf32>

func.func @convolution(%out: !result, %in: !images, %weights: !filters) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%out : !result)
  linalg.generic {
    indexing_maps = [
      affine_map<(n, f, y, x, c, i, j) -> (n, c, y + i, x + j)>,
      affine_map<(n, f, y, x, c, i, j) -> (f, c, i, j)>,
      affine_map<(n, f, y, x, c, i, j) -> (n, f, y, x)>
    ],
    iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]
  } ins(%in, %weights : !images, !filters) outs(%out : !result) {
  ^bb0(%pixel: f32, %weight: f32, %sum: f32):
    %new = math.fma %pixel, %weight, %sum : f32
    linalg.yield %new : f32
  }
  return
}
