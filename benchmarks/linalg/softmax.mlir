// The softmax of each row. It also leaves each row's peak and sum.
!table = memref<8192x1024xf32>
!column = memref<8192xf32>
#element = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

func.func @softmax(%out: !table, %in: !table, %peaks: !column, %sums: !column) {
  %lowest = arith.constant 0xFF800000 : f32
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%lowest : f32) outs(%peaks : !column)
  linalg.fill ins(%zero : f32) outs(%sums : !column)
  linalg.reduce { arith.maxnumf } ins(%in : !table) outs(%peaks : !column) dimensions = [1]
  linalg.generic {indexing_maps = [#element, #row, #element], iterator_types = ["parallel", "parallel"]}
      ins(%in, %peaks : !table, !column) outs(%out : !table) {
  ^bb0(%value: f32, %peak: f32, %old: f32):
    %below = arith.subf %value, %peak : f32
    %power = math.exp %below : f32
    linalg.yield %power : f32
  }
  linalg.reduce { arith.addf } ins(%out : !table) outs(%sums : !column) dimensions = [1]
  linalg.generic {indexing_maps = [#row, #element], iterator_types = ["parallel", "parallel"]}
      ins(%sums : !column) outs(%out : !table) {
  ^bb0(%sum: f32, %power: f32):
    %share = arith.divf %power, %sum : f32
    linalg.yield %share : f32
  }
  return
}
