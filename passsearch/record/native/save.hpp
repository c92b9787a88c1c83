// One launch on its way to disk.
#pragma once
#include "output.hpp"
#include "snapshot.hpp"

namespace passsearch {

#include "../../guard/attributes.hpp"

struct Launch {
  CUfunction function;
  Dim3 grid, block;
  unsigned shared_bytes;
  CUstream stream;
  void** arguments;
  Attributes attributes = {};
  bool in_graph = false;
};

struct Save {
  std::string symbol;
  Launch launch;
  uint64_t ordinal = 0;
  CUlibrary library = nullptr;
  std::vector<std::string> arguments = {}, textures = {};
  Snapshot snapshot = {};
};

// Copies the arguments, which are valid only during the launch's call.
void read_arguments(Save& save);
// Before and after a launch of the application's own.
void begin_save(Save& save, CUcontext context);
void finish_save(Save& save, CUcontext context);
// A graph's node cannot be watched alone, so it is saved on the memory that the whole graph has left.
void save_node(Save& save, CUcontext context);

}  // namespace passsearch
