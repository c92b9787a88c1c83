// Sizes that few factors divide.
#a = affine_map<(i, j, k) -> (i, k)>
#b = affine_map<(i, j, k) -> (k, j)>
#c = affine_map<(i, j, k) -> (i, j)>
#element = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>

func.func @product(%c: memref<37x44xf32>, %a: memref<37x21xf32>, %b: memref<21x44xf32>) {
  linalg.matmul ins(%a, %b : memref<37x21xf32>, memref<21x44xf32>) outs(%c : memref<37x44xf32>)
  return
}

// Its second factor lies by rows, and a last operation knows its place.
func.func @layer(%c: memref<19x35xf32>, %a: memref<19x40xf32>, %b: memref<35x40xf32>, %start: f32) {
  linalg.fill ins(%start : f32) outs(%c : memref<19x35xf32>)
  linalg.generic {indexing_maps = [#a, affine_map<(i, j, k) -> (j, k)>, #c], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : memref<19x40xf32>, memref<35x40xf32>) outs(%c : memref<19x35xf32>) {
  ^bb0(%left: f32, %right: f32, %sum: f32):
    %new = math.fma %left, %right, %sum : f32
    linalg.yield %new : f32
  }
  linalg.generic {indexing_maps = [#element, #element], iterator_types = ["parallel", "parallel"]}
      ins(%c : memref<19x35xf32>) outs(%c : memref<19x35xf32>) {
  ^bb0(%sum: f32, %old: f32):
    %j = linalg.index 1 : index
    %column = arith.index_cast %j : index to i32
    %bias = arith.sitofp %column : i32 to f32
    %new = arith.addf %sum, %bias : f32
    linalg.yield %new : f32
  }
  return
}

func.func @convolution(%out: memref<2x5x7x10xf32>, %in: memref<2x3x9x12xf32>, %weights: memref<5x3x3x3xf32>) {
  linalg.conv_2d_nchw_fchw ins(%in, %weights : memref<2x3x9x12xf32>, memref<5x3x3x3xf32>) outs(%out : memref<2x5x7x10xf32>)
  return
}

func.func @strided(%out: memref<1x5x6x6xf32>, %in: memref<1x12x14x3xf32>, %weights: memref<3x2x3x6xf32>) {
  linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>}
      ins(%in, %weights : memref<1x12x14x3xf32>, memref<3x2x3x6xf32>) outs(%out : memref<1x5x6x6xf32>)
  return
}

func.func @softmax(%out: memref<21x52xf32>, %in: memref<21x52xf32>, %peaks: memref<21xf32>, %sums: memref<21xf32>) {
  %lowest = arith.constant 0xFF800000 : f32
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%lowest : f32) outs(%peaks : memref<21xf32>)
  linalg.fill ins(%zero : f32) outs(%sums : memref<21xf32>)
  linalg.reduce { arith.maxnumf } ins(%in : memref<21x52xf32>) outs(%peaks : memref<21xf32>) dimensions = [1]
  linalg.generic {indexing_maps = [#element, #row, #element], iterator_types = ["parallel", "parallel"]}
      ins(%in, %peaks : memref<21x52xf32>, memref<21xf32>) outs(%out : memref<21x52xf32>) {
  ^bb0(%value: f32, %peak: f32, %old: f32):
    %below = arith.subf %value, %peak : f32
    %power = math.exp %below : f32
    linalg.yield %power : f32
  }
  linalg.reduce { arith.addf } ins(%out : memref<21x52xf32>) outs(%sums : memref<21xf32>) dimensions = [1]
  linalg.generic {indexing_maps = [#row, #element], iterator_types = ["parallel", "parallel"]}
      ins(%sums : memref<21xf32>) outs(%out : memref<21x52xf32>) {
  ^bb0(%sum: f32, %power: f32):
    %share = arith.divf %power, %sum : f32
    linalg.yield %share : f32
  }
  return
}

// The second product needs whole rows of the first, so threads share only rows.
func.func @chain(%d: memref<11x6xf64>, %c: memref<11x9xf64>, %a: memref<11x5xf64>, %b: memref<5x9xf64>, %e: memref<9x6xf64>) {
  linalg.matmul ins(%a, %b : memref<11x5xf64>, memref<5x9xf64>) outs(%c : memref<11x9xf64>)
  linalg.matmul ins(%c, %e : memref<11x9xf64>, memref<9x6xf64>) outs(%d : memref<11x6xf64>)
  return
}

// Two results, whose order of turns shows, along a reduction that is the first loop.
func.func @digests(%first: memref<45xi32>, %second: memref<45xi32>, %table: memref<13x45xi32>) {
  linalg.generic {indexing_maps = [#element, affine_map<(k, j) -> (j)>, affine_map<(k, j) -> (j)>], iterator_types = ["reduction", "parallel"]}
      ins(%table : memref<13x45xi32>) outs(%first, %second : memref<45xi32>, memref<45xi32>) {
  ^bb0(%value: i32, %one: i32, %other: i32):
    %k = linalg.index 0 : index
    %turn = arith.index_cast %k : index to i32
    %scaled = arith.muli %other, %turn : i32
    %next = arith.xori %one, %value : i32
    %mixed = arith.addi %scaled, %next : i32
    linalg.yield %mixed, %next : i32, i32
  }
  return
}
