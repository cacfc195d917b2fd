#include <fmt/format.h>

#include "core/error.h"
#include "formats/image/image_codec.h"
#include "formats/known_formats.h"

// A file is one row, "image". Its first bytes choose the decoder, whatever its name.
namespace stoker {
namespace {

using image::Pixels;

const image::Codec& codec_for(const RecordFile& file, ByteView start) {
  for (const image::Codec* codec : {&image::jpeg_codec(), &image::png_codec()}) {
    if (text_of(start).starts_with(codec->signature)) return *codec;
  }
  throw_damaged(file.info.path, "it is neither JPEG nor PNG");
}

// Reads no more of the file than the header needs.
Pixels describe(const RecordFile& file, ByteStream& stream, Bytes least) {
  if (file.info.size > kMostRecordBytes)
    throw_damaged(file.info.path, "it is too large for an image");
  for (;; least *= 8) {
    const ByteView start = stream.peek(std::min(least, file.info.size), least);
    const std::optional<Pixels> pixels = codec_for(file, start).describe(start);
    if (pixels && pixels->bytes() > kMostRecordBytes) {
      throw DataError(fmt::format("{}: the image is {}, which takes more than 2 GiB. Leave it out.",
                                  file.info.path, format_shape(pixels->shape)));
    }
    if (pixels) return *pixels;
    if (least >= file.info.size)
      throw_damaged(file.info.path, "its header is invalid or cut short");
  }
}

FileLayout survey(const RecordFile& file) {
  const auto readable = file.open();
  ByteStream stream = file.stream(*readable);
  const Pixels pixels = describe(file, stream, 4 * kKiB);
  return {.arrays = {{.name = "image", .dtype = pixels.dtype, .rows = 1, .shape = pixels.shape}},
          .reader_bytes = file.stream_bytes(file.info.size) + file.stream_bytes(pixels.bytes())};
}

class ImageReader final : public RecordReader {
 public:
  explicit ImageReader(const RecordFile& file) : file_(file) {}

  // DLIO counts a file as num_samples_per_file samples, and reads it for each.
  void read(Range rows, std::span<SampleSink* const> sinks) override {
    for (std::int64_t row = 0; row < rows.count; ++row) {
      const auto readable = file_.open();
      ByteStream stream = file_.stream(*readable);
      const Bytes size = file_.info.size;
      const Pixels pixels = describe(file_, stream, size);
      const ByteView encoded = stream.take(size, size);
      const Buffer decoded = file_.context.pool.allocate(pixels.bytes(), Owner::kReaders);
      const std::string failure =
          codec_for(file_, encoded).decode(encoded, file_.settings.check_crc, decoded.data());
      if (!failure.empty()) throw_damaged(file_.info.path, failure);
      for (SampleSink* sink : sinks) {
        sink->begin(pixels.dtype, pixels.shape, 1);
        sink->append({decoded.data(), static_cast<std::size_t>(pixels.bytes())});
      }
    }
  }

 private:
  const RecordFile& file_;
};

template <const image::Codec& (*kCodec)()>
Format image_format(const std::string& name, const std::string& title,
                    const std::vector<std::string>& extensions) {
  const auto write = [](const FileRecipe& recipe, const CreateFile& create) {
    if (recipe.sample_bytes() > kMostRecordBytes)
      throw ConfigError("an image holds at most 2 GiB. Choose smaller samples.");
    std::vector<std::byte> pixels(recipe.sample_bytes());
    recipe.noise(DType::kUInt8).fill(0, pixels);
    const auto height = static_cast<int>(recipe.shape.front());
    kCodec().encode(pixels, height, static_cast<int>(std::ssize(pixels) / height),
                    create(recipe.path));
  };
  // Either takes the other's files too, since folders of images mix them.
  const auto is_image = [](ByteView start) {
    return text_of(start).starts_with(image::jpeg_codec().signature) ||
           text_of(start).starts_with(image::png_codec().signature);
  };
  return {.name = name,
          .title = title,
          .extensions = extensions,
          .has_signature = is_image,
          .sample_column = "image",
          .survey = survey,
          .open = open_reader<ImageReader>,
          .held_bytes = [](Bytes sample_bytes, std::int64_t) { return 2 * sample_bytes; },
          .write = write};
}

}  // namespace

Format jpeg_format() { return image_format<image::jpeg_codec>("jpeg", "JPEG", {".jpeg", ".jpg"}); }
Format png_format() { return image_format<image::png_codec>("png", "PNG", {".png"}); }

}  // namespace stoker
