#include "snapshot.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <memory>
#include <thread>

#include "output.hpp"

namespace passsearch {
namespace {

uint64_t word_at(std::string_view bytes, size_t offset) {
  uint64_t word;
  std::memcpy(&word, bytes.data() + offset, sizeof word);
  return word;
}

std::vector<std::string> ends_of(const Allocation& memory) { return {std::to_string(memory.address), std::to_string(memory.address + memory.size)}; }

}  // namespace

void wait_for_idle(CUcontext context) {
  CUevent event;
  require(DRIVER(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING), "creating an event");
  const std::shared_ptr<void> destroy(nullptr, [=](void*) { DRIVER(cuEventDestroy)(event); });
  require(DRIVER(cuCtxRecordEvent)(context, event), "waiting for the GPU");
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(settings().wait_seconds);
  CUresult status;
  while ((status = DRIVER(cuEventQuery)(event)) == CUDA_ERROR_NOT_READY) {
    if (std::chrono::steady_clock::now() > deadline)
      throw Skip("the GPU stayed busy past --wait; a kernel may be waiting for a later one");
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  require(status, "an earlier launch, or this one,");
}

void Snapshot::add_variable(const std::string& name, uint64_t address, uint64_t size) { add({address, size, "variable"}, name); }

void Snapshot::add(const Allocation& memory, const std::string& name) {
  bytes_ += memory.size;
  if (bytes_ > settings().max_bytes)
    throw Skip("it reaches over " + std::to_string(settings().max_bytes >> 20) + " MiB; raise --max-size");
  buffers_.push_back({memory, name});
}

bool Snapshot::follow(uint64_t word) {
  const auto after = std::upper_bound(live_.begin(), live_.end(), word, [](uint64_t w, const Allocation& a) { return w < a.address; });
  // A pointer may also lie just past the end of its array.
  if (after == live_.begin() || word - after[-1].address > after[-1].size) return false;
  const size_t index = after - live_.begin() - 1;
  if (is_reached_[index]) return true;
  is_reached_[index] = true;
  const Allocation& memory = live_[index];
  // A probe may miss an address, so it runs only where the launch would else be lost.
  const bool is_worth_a_probe = is_arena(memory) && bytes_ + memory.size > settings().max_bytes;
  const bool is_open = !proved_ || !is_bounded(memory, *proved_);
  if (!(is_worth_a_probe && is_open && add_parts(index, probed()))) add(memory);
  return true;
}

const std::optional<std::vector<Reach>>& Snapshot::probed() {
  if (std::exchange(has_probed_, true)) return probed_;
  for (const Buffer& buffer : buffers_)
    if (!buffer.name.empty()) launch_.variables.emplace(buffer.name, buffer.memory);
  return probed_ = probe_reaches(question_, launch_, live_);
}

bool Snapshot::add_parts(size_t index, const std::optional<std::vector<Reach>>& reaches) {
  if (!reaches) return false;
  std::vector<Reach> all = *reaches;
  all.insert(all.end(), textures_.begin(), textures_.end());
  const auto parts = parts_of(live_[index], all);
  for (const Part& part : parts.value_or(std::vector<Part>{})) {
    add(part.memory);
    buffers_.back().arguments = part.arguments;
    buffers_.back().arena = live_[index];
  }
  return parts.has_value();
}

void Snapshot::follow_argument(uint64_t word) {
  const auto holds = [=](const Buffer& buffer) { return buffer.memory.holds(word); };
  if (word < kChunkBytes || std::any_of(buffers_.begin(), buffers_.end(), holds) || follow(word)) return;
  // Such as the address of a variable that the kernel does not name.
  CUdeviceptr base;
  size_t size;
  if (DRIVER(cuMemGetAddressRange)(&base, &size, word) == CUDA_SUCCESS) add({base, size, "mapped"});
}

void Snapshot::cut_arenas(const std::vector<uint64_t>& words) {
  const auto is_in_use = [&](const Allocation& a) {
    return is_arena(a) && std::any_of(words.begin(), words.end(), [&](uint64_t word) { return word - a.address <= a.size; });
  };
  if (std::any_of(live_.begin(), live_.end(), is_in_use)) proved_ = ask_for_reaches(question_);
  for (size_t index = 0; index < live_.size(); ++index) is_reached_[index] = is_arena(live_[index]) && add_parts(index, proved_);
}

void Snapshot::save_before(const ProbedLaunch& launch, const std::string& question) {
  launch_ = launch, question_ = question;
  live_ = live_allocations();
  is_reached_.assign(live_.size(), false);
  std::vector<uint64_t> words;
  for (const std::string& bytes : launch.arguments)
    for (size_t offset = 0; offset + 8 <= bytes.size(); offset += 8) words.push_back(word_at(bytes, offset));
  for (const Reach& texture : textures_) words.push_back(texture.address);
  cut_arenas(words);
  for (const uint64_t word : words) follow_argument(word);
  const uint64_t lowest = live_.empty() ? 0 : live_.front().address;
  const uint64_t span = live_.empty() ? 0 : live_.back().address + live_.back().size + 1 - lowest;
  for_each_chunk([&](Buffer& buffer, size_t, std::string_view chunk) {
    buffer.before.push_back(quoted(write_blob(chunk)));
    for (size_t offset = 0; offset + 8 <= chunk.size(); offset += 8)
      if (const uint64_t word = word_at(chunk, offset); word - lowest < span && follow(word)) buffer.holds_pointers = true;
  });
}

void Snapshot::save_after() {
  for_each_chunk([](Buffer& buffer, size_t index, std::string_view chunk) {
    if (const std::string name = quoted(write_blob(chunk)); name != buffer.before[index])
      buffer.after.emplace_back(std::to_string(index), name);
  });
}

void Snapshot::for_each_chunk(const std::function<void(Buffer&, size_t, std::string_view)>& visit) {
  // A stream of our own waits for none of the application's.
  CUstream stream;
  require(DRIVER(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING), "creating a stream");
  const std::shared_ptr<void> destroy(nullptr, [=](void*) { DRIVER(cuStreamDestroy)(stream); });
  std::vector<char> staging(16 * kChunkBytes);
  // `visit` may add buffers, which a deque allows.
  for (size_t next = 0; next < buffers_.size(); ++next) {
    Buffer& buffer = buffers_[next];
    for (uint64_t start = 0; start < buffer.memory.size; start += staging.size()) {
      const std::string_view bytes(staging.data(), std::min<uint64_t>(staging.size(), buffer.memory.size - start));
      require(DRIVER(cuMemcpyAsync)(CUdeviceptr(staging.data()), buffer.memory.address + start, bytes.size(), stream), "reading memory");
      require(DRIVER(cuStreamSynchronize)(stream), "reading memory");
      for (size_t offset = 0; offset < bytes.size(); offset += kChunkBytes)
        visit(buffer, (start + offset) / kChunkBytes, bytes.substr(offset, kChunkBytes));
    }
  }
}

std::string Snapshot::json() const {
  std::vector<std::string> items;
  for (const Buffer& buffer : buffers_)
    items.push_back(json_object({{"kind", quoted(buffer.memory.kind)},
                                 {"address", std::to_string(buffer.memory.address)},
                                 {"size", std::to_string(buffer.memory.size)},
                                 {"name", quoted(buffer.name)},
                                 {"arguments", json_list(buffer.arguments)},
                                 {"arena", buffer.arena ? json_list(ends_of(*buffer.arena)) : "null"},
                                 {"holds_pointers", buffer.holds_pointers ? "true" : "false"},
                                 {"before", json_list(buffer.before)},
                                 {"after", json_object(buffer.after)}}));
  return json_list(items);
}

}  // namespace passsearch
