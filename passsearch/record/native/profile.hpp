// Times every launch, through CUPTI's activity records.
#pragma once

namespace passsearch {

void start_profile();

}  // namespace passsearch
