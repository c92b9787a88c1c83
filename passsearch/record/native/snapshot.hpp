// The memory that one launch can reach, streamed to disk before and after it.
#pragma once
#include <deque>
#include <functional>
#include <string>
#include <utility>

#include "probe.hpp"

namespace passsearch {

// Waits for all of the context's work, but not for ever: a kernel may wait for one that is yet to come.
void wait_for_idle(CUcontext context);

class Snapshot {
 public:
  void add_variable(const std::string& name, uint64_t address, uint64_t size);
  void add_texture_memory(const Reach& memory) { textures_.push_back(memory); }
  // Follows every word that could be a pointer, from the arguments and the variables on.
  // Of an arena it saves only what the launch can reach, if the `question` about it gets an answer.
  void save_before(const ProbedLaunch& launch, const std::string& question);
  void save_after();
  std::string json() const;

 private:
  struct Buffer {
    Allocation memory;
    std::string name;
    std::vector<std::string> arguments = {};
    // Of a part.
    std::optional<Allocation> arena = {};
    bool holds_pointers = false;
    std::vector<std::string> before = {};
    std::vector<std::pair<std::string, std::string>> after = {};
  };

  void cut_arenas(const std::vector<uint64_t>& words);
  bool add_parts(size_t index, const std::optional<std::vector<Reach>>& reaches);
  const std::optional<std::vector<Reach>>& probed();
  void follow_argument(uint64_t word);
  bool follow(uint64_t word);
  void add(const Allocation& memory, const std::string& name = "");
  void for_each_chunk(const std::function<void(Buffer&, size_t, std::string_view)>& visit);

  ProbedLaunch launch_;
  std::string question_;
  // From the kernel's IR, and from its probe.
  std::optional<std::vector<Reach>> proved_, probed_;
  bool has_probed_ = false;
  std::vector<Reach> textures_;
  std::vector<Allocation> live_;
  std::vector<bool> is_reached_;
  std::deque<Buffer> buffers_;
  uint64_t bytes_ = 0;
};

}  // namespace passsearch
