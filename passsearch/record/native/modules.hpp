// The device code that the application loads, which links a launch to its capture.
#pragma once
#include <string>
#include <vector>

#include "cuda_api.hpp"

namespace passsearch {

// Saves the cubin if it holds a wanted kernel. Its bytes are valid only during CUPTI's callback.
void note_cubin(std::string_view cubin);
void note_library(CUlibrary library, const void* code);

// The saved cubins that hold a kernel of this name.
std::vector<std::string> cubins_with(const std::string& symbol);
// The CRC-32 of the fat binary that a library was loaded from, as JSON. It tells equal names apart.
std::string fatbin_checksum(CUlibrary library);

}  // namespace passsearch
