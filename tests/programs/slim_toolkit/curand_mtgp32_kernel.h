// Stands in for the curand header, which clang includes and which slim toolkits lack.
