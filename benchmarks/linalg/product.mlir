// C = A B. linalg.matmul would round each product; CUDA and Triton fuse it with the sum, and so does this.
!matrix = memref<2048x2048xf32>

func.func @product(%c: !matrix, %a: !matrix, %b: !matrix) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%c : !matrix)
  linalg.generic {
    indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%a, %b : !matrix, !matrix) outs(%c : !matrix) {
  ^bb0(%left: f32, %right: f32, %sum: f32):
    %new = math.fma %left, %right, %sum : f32
    linalg.yield %new : f32
  }
  return
}
