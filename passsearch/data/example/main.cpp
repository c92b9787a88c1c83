// Sharpens a blurred spectrum by Richardson-Lucy deconvolution, and checks that the known lines come back.
// usage: deconvolve [CHANNELS [ITERATIONS]]
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "richardson_lucy.h"

int main(int argc, char** argv) {
  const int n = argc > 1 ? std::atoi(argv[1]) : 2000;
  const int iterations = argc > 2 ? std::atoi(argv[2]) : 300;
  if (n < 1000 || n > 20000 || iterations < 100) {
    std::fprintf(stderr, "usage: deconvolve [CHANNELS (1000 to 20000) [ITERATIONS (100 or more)]]\n");
    return 2;
  }

  const float width = 4.0f, background = 1.0f;
  const int window = 20;
  const struct {
    int channel;
    float counts;
  } lines[] = {{n / 8, 900}, {n / 3, 2500}, {n / 3 + 45, 1200}, {n / 2, 400}, {4 * n / 5, 3000}};
  std::vector<float> truth(n, background);
  for (const auto& line : lines) truth[line.channel] += line.counts;

  const std::vector<float> recovered = deconvolve(measure(truth, width), width, iterations);

  bool passed = true;
  for (const auto& line : lines) {
    const auto first = recovered.begin() + line.channel - window, last = first + 2 * window + 1;
    const int peak = std::max_element(first, last) - recovered.begin();
    const double counts = std::accumulate(first, last, 0.0) - background * (2 * window + 1);
    std::printf("line at %5d with %4.0f counts: found at %5d with %6.1f\n", line.channel, line.counts, peak, counts);
    passed = passed && std::abs(peak - line.channel) <= 1 && std::fabs(counts - line.counts) < 0.02 * line.counts;
  }

  // Every bit of the result goes into this, so that two builds can be compared exactly.
  uint64_t checksum = 14695981039346656037u;
  for (const float value : recovered) {
    uint32_t bits;
    std::memcpy(&bits, &value, sizeof bits);
    checksum = (checksum ^ bits) * 1099511628211u;
  }
  std::printf("checksum %016llx\n%s\n", static_cast<unsigned long long>(checksum), passed ? "PASSED" : "FAILED");
  return passed ? 0 : 1;
}
