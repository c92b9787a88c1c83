#include "textures.hpp"

#include <algorithm>
#include <cstring>

#include "output.hpp"

namespace passsearch {
namespace {

size_t channel_bytes(CUarray_format format) {
  switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8: case CU_AD_FORMAT_SIGNED_INT8: return 1;
    case CU_AD_FORMAT_UNSIGNED_INT16: case CU_AD_FORMAT_SIGNED_INT16: case CU_AD_FORMAT_HALF: return 2;
    case CU_AD_FORMAT_UNSIGNED_INT32: case CU_AD_FORMAT_SIGNED_INT32: case CU_AD_FORMAT_FLOAT: return 4;
    default: throw Skip("it reads a texture in a packed or compressed format");
  }
}

std::vector<std::string> save_contents(CUarray array, size_t row_bytes, size_t rows, size_t layers) {
  if (row_bytes * rows * layers > settings().max_bytes) throw Skip("it reads a texture that is too large; raise --max-size");
  std::string bytes(row_bytes * rows * layers, 0);
  CUDA_MEMCPY3D copy = {};
  copy.srcMemoryType = CU_MEMORYTYPE_ARRAY, copy.srcArray = array;
  copy.dstMemoryType = CU_MEMORYTYPE_HOST, copy.dstHost = bytes.data(), copy.dstPitch = row_bytes, copy.dstHeight = rows;
  copy.WidthInBytes = row_bytes, copy.Height = rows, copy.Depth = layers;
  require(DRIVER(cuMemcpy3D)(&copy), "reading a texture");
  std::vector<std::string> chunks;
  for (size_t start = 0; start < bytes.size(); start += kChunkBytes)
    chunks.push_back(quoted(write_blob(std::string_view(bytes).substr(start, kChunkBytes))));
  return chunks;
}

}  // namespace

Texture save_texture(const std::vector<std::string>& arguments, size_t parameter, size_t offset) {
  CUtexObject object = 0;
  std::memcpy(&object, arguments.at(parameter).substr(offset, 8).append(8, 0).data(), sizeof object);
  // A kernel may be given none, where it does not read it.
  if (!object) return {};
  CUDA_RESOURCE_DESC resource = {};
  CUDA_TEXTURE_DESC sampler = {};
  require(DRIVER(cuTexObjectGetResourceDesc)(&resource, object), "describing a texture");
  require(DRIVER(cuTexObjectGetTextureDesc)(&sampler, object), "describing a texture");
  CUDA_ARRAY3D_DESCRIPTOR shape = {};
  std::vector<std::string> contents;
  uint64_t address = 0, row_bytes = 0;
  const char* kind = "array";
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR) {
    const auto& memory = resource.res.linear;
    kind = "linear", address = memory.devPtr, row_bytes = memory.sizeInBytes, shape = {0, 0, 0, memory.format, memory.numChannels, 0};
  } else if (resource.resType == CU_RESOURCE_TYPE_PITCH2D) {
    const auto& memory = resource.res.pitch2D;
    kind = "pitched", address = memory.devPtr, row_bytes = memory.pitchInBytes;
    shape = {memory.width, memory.height, 0, memory.format, memory.numChannels, 0};
  } else if (resource.resType == CU_RESOURCE_TYPE_ARRAY) {
    require(DRIVER(cuArray3DGetDescriptor)(&shape, resource.res.array.hArray), "describing a texture");
    row_bytes = shape.Width * shape.NumChannels * channel_bytes(shape.Format);
    contents = save_contents(resource.res.array.hArray, row_bytes, std::max<size_t>(shape.Height, 1), std::max<size_t>(shape.Depth, 1));
  } else {
    throw Skip("it reads a mipmapped texture");
  }
  using std::to_string;
  Texture texture{json_object({{"parameter", to_string(parameter)}, {"offset", to_string(offset)}, {"kind", quoted(kind)},
                               {"sampler", quoted(hexadecimal({reinterpret_cast<const char*>(&sampler), sizeof sampler}))},
                               {"format", to_string(shape.Format)}, {"channels", to_string(shape.NumChannels)},
                               {"width", to_string(shape.Width)}, {"height", to_string(shape.Height)}, {"depth", to_string(shape.Depth)},
                               {"flags", to_string(shape.Flags)}, {"address", to_string(address)}, {"row_bytes", to_string(row_bytes)},
                               {"contents", json_list(contents)}}),
                  std::nullopt};
  const std::string slot = json_list(std::vector{to_string(parameter), to_string(offset)});
  if (address) texture.memory = Reach{slot, address, 0, int64_t(row_bytes * std::max<size_t>(shape.Height, 1))};
  return texture;
}

}  // namespace passsearch
