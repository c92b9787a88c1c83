#pragma once
#include <vector>

// What a spectrometer would measure, given the true spectrum. Its lines are `width` channels wide at the
// low end, and twice that at the high end.
std::vector<float> measure(const std::vector<float>& spectrum, float width);

// Recovers the true spectrum from a measured one.
std::vector<float> deconvolve(const std::vector<float>& measured, float width, int iterations);
