// Kernels for 32 threads. Each has a result and an input.
gpu.module @loops {
  // Every pass finds something to do here.
  gpu.func @chain(%out: memref<32x8xf32>, %in: memref<32x16xf32>, %scale: f32) kernel {
    %t = gpu.thread_id x
    %scaled = memref.alloca() : memref<8xf32>
    affine.for %i = 0 to 8 {
      %value = affine.load %in[symbol(%t), %i] : memref<32x16xf32>
      %product = arith.mulf %value, %scale : f32
      affine.store %product, %scaled[%i] : memref<8xf32>
    }
    affine.for %i = 0 to 8 {
      %value = affine.load %scaled[%i] : memref<8xf32>
      %first = affine.load %in[symbol(%t), 0] : memref<32x16xf32>
      %sum = arith.addf %value, %first : f32
      affine.store %sum, %out[symbol(%t), %i] : memref<32x8xf32>
    }
    gpu.return
  }

  gpu.func @product(%out: memref<6x32xf32>, %in: memref<16x32xf32>) kernel {
    %t = gpu.thread_id x
    affine.for %i = 0 to 6 {
      affine.for %k = 0 to 10 {
        %left = affine.load %in[%i, %k] : memref<16x32xf32>
        %right = affine.load %in[%k, symbol(%t)] : memref<16x32xf32>
        %old = affine.load %out[%i, symbol(%t)] : memref<6x32xf32>
        %new = math.fma %left, %right, %old : f32
        affine.store %new, %out[%i, symbol(%t)] : memref<6x32xf32>
      }
    }
    gpu.return
  }

  // Each cell needs the one above and to its right, so these loops cannot be jammed or tiled.
  gpu.func @skewed(%out: memref<32x9x9xf32>, %in: memref<32xf32>) kernel {
    %t = gpu.thread_id x
    %factor = affine.load %in[symbol(%t)] : memref<32xf32>
    affine.for %i = 0 to 8 {
      affine.for %j = 0 to 8 {
        %above = affine.load %out[symbol(%t), %i, %j + 1] : memref<32x9x9xf32>
        %new = arith.mulf %above, %factor : f32
        affine.store %new, %out[symbol(%t), %i + 1, %j] : memref<32x9x9xf32>
      }
    }
    gpu.return
  }

  // Tiles would add in another order.
  gpu.func @total(%out: memref<32xf32>, %in: memref<32x8x8xf32>) kernel {
    %t = gpu.thread_id x
    affine.for %i = 0 to 8 {
      affine.for %j = 0 to 8 {
        %value = affine.load %in[symbol(%t), %i, %j] : memref<32x8x8xf32>
        %old = affine.load %out[symbol(%t)] : memref<32xf32>
        %new = arith.addf %old, %value : f32
        affine.store %new, %out[symbol(%t)] : memref<32xf32>
      }
    }
    gpu.return
  }

  gpu.func @every_other(%out: memref<32x8xf32>, %in: memref<32x16xf32>) kernel {
    %t = gpu.thread_id x
    affine.for %i = 0 to 8 {
      %value = affine.load %in[symbol(%t), %i * 2] : memref<32x16xf32>
      affine.store %value, %out[symbol(%t), %i] : memref<32x8xf32>
    }
    gpu.return
  }

  gpu.func @six_of_eight(%out: memref<32x8xf32>, %in: memref<32x8xf32>) kernel {
    %t = gpu.thread_id x
    affine.for %i = 0 to 6 {
      %value = affine.load %in[symbol(%t), %i] : memref<32x8xf32>
      affine.store %value, %out[symbol(%t), %i] : memref<32x8xf32>
    }
    gpu.return
  }

  // The second loop reads ahead of the first.
  gpu.func @shifted(%out: memref<32x8xf32>, %in: memref<32x9xf32>) kernel {
    %t = gpu.thread_id x
    affine.for %i = 0 to 8 {
      %old = affine.load %in[symbol(%t), %i] : memref<32x9xf32>
      %new = arith.mulf %old, %old : f32
      affine.store %new, %in[symbol(%t), %i] : memref<32x9xf32>
    }
    affine.for %i = 0 to 8 {
      %next = affine.load %in[symbol(%t), %i + 1] : memref<32x9xf32>
      affine.store %next, %out[symbol(%t), %i] : memref<32x8xf32>
    }
    gpu.return
  }

  // The first two loops are independent. The third needs the second one's final sum.
  gpu.func @siblings(%out: memref<32xf32>, %sums: memref<32xf32>, %in: memref<8x32xf32>) kernel {
    %t = gpu.thread_id x
    affine.for %i = 0 to 8 {
      %value = affine.load %in[%i, symbol(%t)] : memref<8x32xf32>
      %old = affine.load %out[symbol(%t)] : memref<32xf32>
      %new = arith.mulf %old, %value : f32
      affine.store %new, %out[symbol(%t)] : memref<32xf32>
    }
    affine.for %i = 0 to 8 {
      %value = affine.load %in[%i, symbol(%t)] : memref<8x32xf32>
      %old = affine.load %sums[symbol(%t)] : memref<32xf32>
      %new = arith.addf %old, %value : f32
      affine.store %new, %sums[symbol(%t)] : memref<32xf32>
    }
    affine.for %i = 0 to 8 {
      %sum = affine.load %sums[symbol(%t)] : memref<32xf32>
      %old = affine.load %out[symbol(%t)] : memref<32xf32>
      %new = arith.addf %old, %sum : f32
      affine.store %new, %out[symbol(%t)] : memref<32xf32>
    }
    gpu.return
  }

  // A vector of three is smaller than its type, so its neighbour must survive.
  gpu.func @triples(%out: memref<32x4xf32>, %in: memref<32x4xf32>)
      workgroup(%tile: memref<128xf32, #gpu.address_space<workgroup>>) kernel {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %one = arith.constant 1.0 : f32
    %ones = vector.broadcast %one : f32 to vector<4xf32>
    %start = arith.muli %t, %c4 : index
    vector.transfer_write %ones, %tile[%start] {in_bounds = [true]}
        : vector<4xf32>, memref<128xf32, #gpu.address_space<workgroup>>
    gpu.barrier
    %three = vector.load %in[%t, %c0] : memref<32x4xf32>, vector<3xf32>
    vector.store %three, %tile[%start] : memref<128xf32, #gpu.address_space<workgroup>>, vector<3xf32>
    gpu.barrier
    %four = vector.transfer_read %tile[%start], %one {in_bounds = [true]}
        : memref<128xf32, #gpu.address_space<workgroup>>, vector<4xf32>
    vector.store %four, %out[%t, %c0] : memref<32x4xf32>, vector<4xf32>
    gpu.return
  }

  // Threads exchange data at the barrier. The sine needs a table from libdevice.
  gpu.func @exchange(%out: memref<32x32xf32>, %in: memref<32x32xf32>)
      workgroup(%tile: memref<32x32xf32, #gpu.address_space<workgroup>>) kernel
      attributes {known_block_size = array<i32: 32, 1, 1>} {
    %t = gpu.thread_id x
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c32 = arith.constant 32 : index
    scf.for %i = %c0 to %c32 step %c4 {
      %values = vector.load %in[%t, %i] : memref<32x32xf32>, vector<4xf32>
      vector.store %values, %tile[%t, %i] : memref<32x32xf32, #gpu.address_space<workgroup>>, vector<4xf32>
    }
    gpu.barrier
    affine.for %i = 0 to 32 {
      %value = affine.load %tile[%i, symbol(%t)] : memref<32x32xf32, #gpu.address_space<workgroup>>
      %sine = math.sin %value : f32
      affine.store %sine, %out[symbol(%t), %i] : memref<32x32xf32>
    }
    gpu.return
  }
}
