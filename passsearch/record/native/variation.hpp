// Which bits of a kernel's grid and arguments change over a run, for each block shape.
#pragma once
#include "save.hpp"

namespace passsearch {

void note_variation(const char* symbol, const Launch& launch, const std::vector<size_t>& argument_sizes);
std::string variations_json();

}  // namespace passsearch
