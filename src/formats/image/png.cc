#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <exception>

#include <fmt/format.h>

#include "core/error.h"
#include "formats/image/image_codec.h"

// libpng reports errors by longjmp, so whatever it calls back, and whatever Session::attempt()
// runs, must own nothing that has a destructor.
namespace stoker::image {
namespace {

class Session {
 public:
  explicit Session(bool is_writing)
      : png((is_writing ? png_create_write_struct : png_create_read_struct)(
            PNG_LIBPNG_VER_STRING, this, fail, [](png_structp, const char*) {})),
        info(png_create_info_struct(png)),
        is_writing_(is_writing) {
    if (info == nullptr) throw std::bad_alloc();
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    is_writing_ ? png_destroy_write_struct(&png, &info)
                : png_destroy_read_struct(&png, &info, nullptr);
  }

  template <typename Work>
  bool attempt(const Work& work) {
    if (setjmp(png_jmpbuf(png)) != 0) return false;  // NOLINT(modernize-avoid-setjmp-longjmp)
    work();
    return true;
  }

  png_structp png;
  png_infop info;
  std::string error;

 private:
  static void fail(png_structp png, const char* message) {
    static_cast<Session*>(png_get_error_ptr(png))->error = message;
    png_longjmp(png, 1);
  }

  bool is_writing_;
};

// Values as stored, without gamma; a palette's colours as RGB. Returns the number of passes.
int start_reading(const Session& session, ByteView* unread) {
  png_set_read_fn(session.png, unread, [](png_structp png, png_bytep out, std::size_t size) {
    ByteView& bytes = *static_cast<ByteView*>(png_get_io_ptr(png));
    if (size > bytes.size()) png_error(png, "it is cut short");
    std::memcpy(out, bytes.data(), size);
    bytes = bytes.subspan(size);
  });
  png_read_info(session.png, session.info);
  const int colours = png_get_color_type(session.png, session.info);
  if (colours == PNG_COLOR_TYPE_PALETTE) {
    png_set_palette_to_rgb(session.png);
    png_set_strip_alpha(session.png);
  }
  if (colours == PNG_COLOR_TYPE_GRAY) png_set_expand_gray_1_2_4_to_8(session.png);
  png_set_swap(session.png);
  const int passes = png_set_interlace_handling(session.png);
  png_read_update_info(session.png, session.info);
  return passes;
}

std::optional<Pixels> describe(ByteView start) {
  Session session(false);
  png_set_crc_action(session.png, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
  if (!session.attempt([&] { start_reading(session, &start); })) return std::nullopt;
  Pixels pixels{
      .dtype = png_get_bit_depth(session.png, session.info) == 16 ? DType::kUInt16 : DType::kUInt8,
      .shape = {png_get_image_height(session.png, session.info),
                png_get_image_width(session.png, session.info)}};
  if (const int channels = png_get_channels(session.png, session.info); channels > 1)
    pixels.shape.push_back(channels);
  return pixels;
}

std::string decode(ByteView file, bool check_crc, std::byte* out) {
  Session session(false);
  if (!check_crc) png_set_crc_action(session.png, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
  session.attempt([&] {
    const int passes = start_reading(session, &file);
    const std::size_t row_bytes = png_get_rowbytes(session.png, session.info);
    const std::size_t rows = png_get_image_height(session.png, session.info);
    for (std::size_t row = 0; row < rows * passes; ++row) {
      png_read_row(session.png, reinterpret_cast<png_bytep>(out + (row % rows * row_bytes)),
                   nullptr);
    }
    png_read_end(session.png, nullptr);
  });
  return session.error;
}

void encode(ByteView pixels, int height, int width, Output& out) {
  struct Target {
    Output& out;
    std::exception_ptr failure;
  } target{.out = out};
  const auto write = [](png_structp png, png_bytep data, std::size_t size) {
    Target& to = *static_cast<Target*>(png_get_io_ptr(png));
    try {
      to.out.write(std::as_bytes(std::span(data, size)));
      return;
    } catch (...) {
      to.failure = std::current_exception();
    }
    png_error(png, "cannot write");
  };
  Session session(true);
  const bool is_written = session.attempt([&] {
    png_set_write_fn(session.png, &target, write, [](png_structp) {});
    png_set_IHDR(session.png, session.info, width, height, 8, PNG_COLOR_TYPE_GRAY,
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    // Noise gains nothing from either.
    png_set_compression_level(session.png, 0);
    png_set_filter(session.png, 0, PNG_FILTER_NONE);
    png_write_info(session.png, session.info);
    for (Bytes row = 0; row < height; ++row) {
      png_write_row(session.png, reinterpret_cast<png_const_bytep>(pixels.data() + (row * width)));
    }
    png_write_end(session.png, nullptr);
  });
  if (target.failure) std::rethrow_exception(target.failure);
  if (!is_written) {
    throw ConfigError(fmt::format("a PNG cannot be {} by {}: {}. Choose smaller samples.", height,
                                  width, session.error));
  }
}

}  // namespace

const Codec& png_codec() {
  static constexpr Codec kCodec{
      .signature = "\x89PNG\r\n", .describe = describe, .decode = decode, .encode = encode};
  return kCodec;
}

}  // namespace stoker::image
