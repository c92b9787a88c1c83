// Files for record/intake.py to pick up. Each appears whole or not at all.
#pragma once
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace passsearch {

using Dim3 = std::array<unsigned, 3>;

constexpr size_t kChunkBytes = 1 << 20;  // As in formats/recording.py.

// Writes KIND.HOST.PID.N.json in the run's folder, and returns its path without the ending.
std::string write_event(const char* kind, const std::string& json);
// Writes the bytes once, in blobs/, and returns their name.
std::string write_blob(std::string_view bytes);
// Reports a problem, and never throws.
void write_skip(const std::string& symbol, const std::string& reason) noexcept;

std::string quoted(std::string_view text);
std::string hexadecimal(std::string_view bytes);
std::string json_list(const std::vector<std::string>& items);
std::string json_list(const Dim3& extents);
std::string json_object(const std::vector<std::pair<std::string, std::string>>& fields);

// Equal for grids within a factor of four, as in formats/recording.py.
int size_class(const Dim3& grid);

}  // namespace passsearch
