#include "output.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "cuda_api.hpp"

namespace passsearch {
namespace {

std::string unique_name() {
  static std::atomic<uint64_t> count;
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  return std::string(host) + "." + std::to_string(getpid()) + "." + std::to_string(count++);
}

void write_whole(const std::string& path, std::string_view bytes) {
  const std::string partial = settings().folder + "/part." + unique_name();
  const int file = open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  bool is_good = file >= 0;
  while (is_good && !bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written > 0) bytes.remove_prefix(written);
    is_good = written > 0 || errno == EINTR;
  }
  if (file >= 0 && close(file)) is_good = false;
  if (is_good && !rename(partial.c_str(), path.c_str())) return;
  const std::string cause = std::strerror(errno);
  unlink(partial.c_str());
  throw Skip("the workspace cannot be written: " + cause);
}

}  // namespace

std::string write_event(const char* kind, const std::string& json) {
  const std::string stem = settings().folder + "/" + kind + "." + unique_name();
  write_whole(stem + ".json", json);
  return stem;
}

std::string write_blob(std::string_view bytes) {
  // This name only spares writing equal bytes twice; the workspace names blobs by SHA-256.
  char name[48];
  std::snprintf(name, sizeof name, "%016zx-%zx", std::hash<std::string_view>()(bytes), bytes.size());
  const std::string path = settings().folder + "/blobs/" + name;
  if (access(path.c_str(), F_OK)) write_whole(path, bytes);
  return name;
}

void write_skip(const std::string& symbol, const std::string& reason) noexcept {
  try {
    write_event("skip", json_object({{"symbol", quoted(symbol)}, {"reason", quoted(reason)}}));
  } catch (const std::exception&) {
    std::fprintf(stderr, "passsearch: %s was not recorded: %s\n", symbol.c_str(), reason.c_str());
  }
}

std::string quoted(std::string_view text) {
  std::string json = "\"";
  for (const unsigned char letter : text) {
    char escape[8];
    std::snprintf(escape, sizeof escape, letter < 32 || letter > 126 || letter == '"' || letter == '\\' ? "\\u%04x" : "%c", letter);
    json += escape;
  }
  return json + "\"";
}

std::string hexadecimal(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return text;
}

std::string json_list(const std::vector<std::string>& items) {
  std::string json = "[";
  for (const auto& item : items) json += (json.size() > 1 ? "," : "") + item;
  return json + "]";
}

std::string json_list(const Dim3& extents) {
  return json_list(std::vector{std::to_string(extents[0]), std::to_string(extents[1]), std::to_string(extents[2])});
}

std::string json_object(const std::vector<std::pair<std::string, std::string>>& fields) {
  std::string json = "{";
  for (const auto& [key, value] : fields) json += (json.size() > 1 ? ",\"" : "\"") + key + "\":" + value;
  return json + "}";
}

int size_class(const Dim3& grid) {
  const uint64_t blocks = uint64_t(grid[0]) * grid[1] * grid[2];
  return blocks ? (64 - __builtin_clzll(blocks)) / 2 : 0;
}

}  // namespace passsearch
