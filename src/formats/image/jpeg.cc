#include <turbojpeg.h>

#include <memory>

#include <fmt/format.h>

#include "core/error.h"
#include "formats/image/image_codec.h"

namespace stoker::image {
namespace {

using Instance = std::unique_ptr<void, decltype([](void* handle) { tj3Destroy(handle); })>;

Instance make_instance(int purpose) {
  Instance instance(tj3Init(purpose));
  if (!instance) throw std::bad_alloc();
  return instance;
}

const unsigned char* chars_of(ByteView bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

std::optional<Pixels> read_header(const Instance& decoder, ByteView start) {
  if (tj3DecompressHeader(decoder.get(), chars_of(start), start.size()) != 0) return std::nullopt;
  const auto get = [&](int parameter) { return tj3Get(decoder.get(), parameter); };
  if (get(TJPARAM_JPEGHEIGHT) <= 0 || get(TJPARAM_JPEGWIDTH) <= 0) return std::nullopt;
  Pixels pixels{.shape = {get(TJPARAM_JPEGHEIGHT), get(TJPARAM_JPEGWIDTH)}};
  const int colours = get(TJPARAM_COLORSPACE);
  if (colours != TJCS_GRAY)
    pixels.shape.push_back(colours == TJCS_CMYK || colours == TJCS_YCCK ? 4 : 3);
  return pixels;
}

std::string decode(ByteView file, bool /*check_crc*/, std::byte* out) {
  const Instance decoder = make_instance(TJINIT_DECOMPRESS);
  tj3Set(decoder.get(), TJPARAM_STOPONWARNING, 1);  // or a cut file would end in grey
  tj3Set(decoder.get(), TJPARAM_SCANLIMIT, 500);
  const std::optional<Pixels> pixels = read_header(decoder, file);
  if (!pixels) return tj3GetErrorStr(decoder.get());
  int format = TJPF_GRAY;
  if (pixels->shape.size() == 3) format = pixels->shape.back() == 4 ? TJPF_CMYK : TJPF_RGB;
  if (tj3Decompress8(decoder.get(), chars_of(file), file.size(),
                     reinterpret_cast<unsigned char*>(out), 0, format) != 0) {
    return tj3GetErrorStr(decoder.get());
  }
  // Adobe's convention, which all CMYK files follow, stores the inks inverted.
  for (std::byte& value : std::span(out, format == TJPF_CMYK ? pixels->bytes() : 0)) value = ~value;
  return "";
}

void encode(ByteView pixels, int height, int width, Output& out) {
  const Instance encoder = make_instance(TJINIT_COMPRESS);
  tj3Set(encoder.get(), TJPARAM_QUALITY, 75);  // Pillow's default, and so DLIO's
  tj3Set(encoder.get(), TJPARAM_SUBSAMP, TJSAMP_GRAY);
  unsigned char* encoded = nullptr;
  std::size_t size = 0;
  const int status =
      tj3Compress8(encoder.get(), chars_of(pixels), width, 0, height, TJPF_GRAY, &encoded, &size);
  const std::unique_ptr<unsigned char, decltype([](void* data) { tj3Free(data); })> owner(encoded);
  if (status != 0) {
    throw ConfigError(fmt::format("a JPEG cannot be {} by {}: {}. Choose smaller samples.", height,
                                  width, tj3GetErrorStr(encoder.get())));
  }
  out.write(std::as_bytes(std::span(encoded, size)));
}

}  // namespace

const Codec& jpeg_codec() {
  static constexpr Codec kCodec{
      .signature = "\xff\xd8\xff",
      .describe =
          [](ByteView start) { return read_header(make_instance(TJINIT_DECOMPRESS), start); },
      .decode = decode,
      .encode = encode};
  return kCodec;
}

}  // namespace stoker::image
