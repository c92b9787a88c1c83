// The application's live allocations, followed through the driver's calls.
#pragma once
#include <optional>
#include <vector>

#include "cuda_api.hpp"

namespace passsearch {

struct Allocation {
  uint64_t address, size;
  const char* kind;

  bool holds(uint64_t pointer) const { return pointer - address < size; }
};

std::vector<CUpti_CallbackId> allocation_calls();
void follow_allocation_call(CUpti_CallbackId call, const void* parameters);
// In order of address. Adjacent cuMemMap mappings form one array, and are joined. It needs a current context.
std::vector<Allocation> live_allocations();

}  // namespace passsearch
