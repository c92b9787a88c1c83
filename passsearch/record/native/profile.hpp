// Times every launch, through CUPTI's activity records.
#pragma once
#include "cuda_api.hpp"

namespace passsearch {

void start_profile();
void note_context(CUcontext context, bool is_live);

}  // namespace passsearch
