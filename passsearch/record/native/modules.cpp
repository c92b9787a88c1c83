#include "modules.hpp"

#include <elf.h>

#include <cstring>
#include <map>
#include <mutex>

#include "output.hpp"

namespace passsearch {
namespace {

constexpr uint32_t kWrapperMagic = 0x466243b1, kFatbinMagic = 0xba55ed50;

struct Modules {
  std::mutex mutex;
  std::map<std::string, std::set<std::string>> cubins_by_symbol;
  struct Fatbin {
    const char* bytes = nullptr;
    // Worked out once, since one fat binary may hold the whole program.
    std::string checksum = {};
  };
  std::map<CUlibrary, Fatbin> fatbins;
};

Modules& modules() {
  static Modules* kept = new Modules;
  return *kept;
}

template <class T>
T read_at(const char* bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes + offset, sizeof value);
  return value;
}

std::vector<std::string> kernels_in(std::string_view cubin) {
  std::vector<std::string> names;
  if (cubin.size() < sizeof(Elf64_Ehdr) || cubin.substr(0, SELFMAG) != ELFMAG) return names;
  const auto header = read_at<Elf64_Ehdr>(cubin.data(), 0);
  if (header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr) > cubin.size() || header.e_shstrndx >= header.e_shnum) return names;
  const auto section = [&](size_t index) { return read_at<Elf64_Shdr>(cubin.data(), header.e_shoff + index * sizeof(Elf64_Shdr)); };
  const size_t table = section(header.e_shstrndx).sh_offset;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const std::string_view rest = cubin.substr(table + section(index).sh_name);
    if (rest.substr(0, 6) == ".text.") names.emplace_back(rest.substr(6, rest.find('\0') - 6));
  }
  return names;
}

uint32_t crc32(const char* bytes, size_t size) {
  uint32_t table[256], crc = ~0u;
  for (uint32_t index = 0; index < 256; ++index) {
    table[index] = index;
    for (int bit = 0; bit < 8; ++bit) table[index] = table[index] >> 1 ^ (table[index] & 1 ? 0xedb88320 : 0);
  }
  for (size_t index = 0; index < size; ++index) crc = crc >> 8 ^ table[(crc ^ bytes[index]) & 0xff];
  return ~crc;
}

}  // namespace

void note_cubin(std::string_view cubin) {
  std::string blob;
  for (const std::string& symbol : kernels_in(cubin)) {
    if (!settings().kernels.count(symbol)) continue;
    if (blob.empty()) blob = write_blob(cubin);
    const std::lock_guard lock(modules().mutex);
    modules().cubins_by_symbol[symbol].insert(blob);
  }
}

void note_library(CUlibrary library, const void* code) {
  // The runtime's wrapper points at static data. Other code may be freed after the call, so it is not kept.
  const char* bytes = static_cast<const char*>(code);
  const bool is_static = read_at<uint32_t>(bytes, 0) == kWrapperMagic;
  const std::lock_guard lock(modules().mutex);
  modules().fatbins[library] = {is_static ? read_at<const char*>(bytes, 8) : nullptr};
}

std::vector<std::string> cubins_with(const std::string& symbol) {
  const std::lock_guard lock(modules().mutex);
  const auto& found = modules().cubins_by_symbol[symbol];
  return {found.begin(), found.end()};
}

std::string fatbin_checksum(CUlibrary library) {
  const std::lock_guard lock(modules().mutex);
  auto& [fatbin, checksum] = modules().fatbins[library];
  if (!fatbin || read_at<uint32_t>(fatbin, 0) != kFatbinMagic) return "null";
  if (checksum.empty()) checksum = std::to_string(crc32(fatbin, read_at<uint16_t>(fatbin, 6) + read_at<uint64_t>(fatbin, 8)));
  return checksum;
}

}  // namespace passsearch
