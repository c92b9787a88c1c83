// A texture object among a launch's arguments, as the driver describes it.
#pragma once
#include "parts.hpp"

namespace passsearch {

struct Texture {
  std::string json;
  // The device memory that it reads. An array has none: its contents are saved with it.
  std::optional<Reach> memory;
};

Texture save_texture(const std::vector<std::string>& arguments, size_t parameter, size_t offset);

}  // namespace passsearch
