// A block sums a row: vector loads, then a tree in workgroup memory. Its barriers rule out the reordering passes.
gpu.module @row_sums {
  gpu.func @row_sums(%sums: memref<2048xf32>, %table: memref<2048x4096xf32>)
      workgroup(%partial: memref<128xf32, #gpu.address_space<workgroup>>) kernel {
    %row = gpu.block_id x
    %thread = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c4 = arith.constant 4 : index
    %c7 = arith.constant 7 : index
    %c64 = arith.constant 64 : index
    %c512 = arith.constant 512 : index
    %c4096 = arith.constant 4096 : index
    %zeros = arith.constant dense<0.0> : vector<4xf32>
    %first = arith.muli %thread, %c4 : index
    %four = scf.for %start = %c0 to %c4096 step %c512 iter_args(%sum = %zeros) -> vector<4xf32> {
      %column = arith.addi %start, %first : index
      %values = vector.load %table[%row, %column] : memref<2048x4096xf32>, vector<4xf32>
      %next = arith.addf %sum, %values : vector<4xf32>
      scf.yield %next : vector<4xf32>
    }
    %own = vector.reduction <add>, %four : vector<4xf32> into f32
    memref.store %own, %partial[%thread] : memref<128xf32, #gpu.address_space<workgroup>>
    scf.for %level = %c0 to %c7 step %c1 {
      gpu.barrier
      %half = arith.shrui %c64, %level : index
      %is_working = arith.cmpi ult, %thread, %half : index
      scf.if %is_working {
        %partner = arith.addi %thread, %half : index
        %left = memref.load %partial[%thread] : memref<128xf32, #gpu.address_space<workgroup>>
        %right = memref.load %partial[%partner] : memref<128xf32, #gpu.address_space<workgroup>>
        %both = arith.addf %left, %right : f32
        memref.store %both, %partial[%thread] : memref<128xf32, #gpu.address_space<workgroup>>
      }
    }
    %is_first = arith.cmpi eq, %thread, %c0 : index
    scf.if %is_first {
      %total = memref.load %partial[%c0] : memref<128xf32, #gpu.address_space<workgroup>>
      memref.store %total, %sums[%row] : memref<2048xf32>
    }
    gpu.return
  }
}
