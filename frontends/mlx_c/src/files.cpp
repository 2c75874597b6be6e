#include "files.h"

#include <sstream>

#include "treadle/error.h"
#include "treadle/traced_graph.h"

namespace treadle::mlxc {
namespace {

void require_good(const Channel& channel, bool succeeded, const char* action) {
  if (succeeded && (channel.good == nullptr || channel.good(channel.descriptor.get()))) return;
  throw FileError(std::string("cannot ") + action + " " + channel.name());
}

void require_open(const Channel& channel) {
  const bool is_open = channel.is_open == nullptr || channel.is_open(channel.descriptor.get());
  require_good(channel, is_open, "open");
}

class ChannelReader final : public ByteReader {
 public:
  explicit ChannelReader(const Channel& channel) : channel_(channel) {
    require_open(channel);
    const auto position = [&] {
      return static_cast<Index>(checked(channel.tell, "tell")(channel.descriptor.get()));
    };
    start_ = position();
    require_good(channel, start_ >= 0, "seek in");
    const Index end = channel.seek(0, SEEK_END) ? position() : start_;
    if (end > start_) size_ = end - start_;
    require_good(channel, channel.seek(start_, SEEK_SET) && position() == start_, "seek in");
  }

  std::string name() const override { return channel_.name(); }
  Index size() const override { return size_.value_or(endless); }
  void read(void* out, Index offset, Index bytes) const override {
    if (bytes == 0) return;
    char* data = static_cast<char*>(out);
    char& last = data[bytes - 1];
    // Past its end, a client may leave the buffer alone and say nothing. That shows in the last
    // byte, which then keeps each of two marks.
    last = first_mark;
    fill(data, offset, bytes);
    if (size_ || last != first_mark) return;
    last = second_mark;
    fill(&last, offset + bytes - 1, 1);
    require_good(channel_, last == first_mark, "read");
  }

 private:
  static constexpr Index endless = Index{1} << 62;
  static constexpr char first_mark = 0x5a;
  static constexpr char second_mark = 0x25;

  void fill(char* data, Index offset, Index bytes) const {
    require_good(channel_, channel_.read_at(data, bytes, start_ + offset), "read");
  }

  Channel channel_;
  Index start_ = 0;
  std::optional<Index> size_;
};

class ChannelWriter final : public ByteWriter {
 public:
  explicit ChannelWriter(const Channel& channel) : channel_(channel) { require_open(channel); }

  void write(const void* data, std::size_t bytes) override {
    if (bytes == 0) return;
    require_good(channel_, channel_.write(static_cast<const char*>(data), bytes), "write to");
  }

 private:
  const Channel& channel_;
};

void put(std::FILE* file, const std::string& text) {
  if (std::fwrite(text.data(), 1, text.size(), file) != text.size()) {
    throw FileError("cannot write the graph");
  }
}

}  // namespace

std::string Channel::name() const {
  const char* text = label != nullptr ? label(descriptor.get()) : nullptr;
  return text != nullptr ? text : "a custom stream";
}

std::shared_ptr<const ByteReader> reader_of(const Channel& channel) {
  return std::make_shared<ChannelReader>(channel);
}

void save_to(const Channel& channel, const Array& array) {
  ChannelWriter writer(channel);
  save(writer, array);
}

void save_to(const Channel& channel, const NamedArrays& arrays, const Metadata& metadata) {
  ChannelWriter writer(channel);
  save_safetensors(writer, arrays, metadata);
}

void Exporter::add(const Arrays& args, const NamedArrays& kwargs) {
  traces.add(function, args, kwargs);
  traces.save(path);
}

KeywordFunction with_keywords(const Function& function) {
  return [function](Arrays args, const NamedArrays& kwargs) {
    for (const auto& [name, array] : kwargs) args.push_back(array);
    return function(args);
  };
}

Arrays call_imported(const KeywordFunction& function, const Arrays& args,
                     const NamedArrays& kwargs) {
  try {
    return function(args, kwargs);
  } catch (const std::invalid_argument&) {
    if (kwargs.empty()) throw;
    return with_keywords([&](const Arrays& all) { return function(all, {}); })(args, kwargs);
  }
}

void Namer::set_name(const Array& array, const std::string& name) {
  names_.insert_or_assign(array.id(), std::pair(array, name));
}

const std::string& Namer::name_of(const Array& array) {
  const std::string unused = "array_" + std::to_string(names_.size());
  return names_.try_emplace(array.id(), array, unused).first->second.second;
}

NamedArrays Namer::by_name() const {
  NamedArrays named;
  for (const auto& [id, entry] : names_) {
    std::string name = entry.second;
    while (!named.emplace(name, entry.first).second) name += '\'';
  }
  return named;
}

void Namer::write_dot(std::FILE* file, const Arrays& outputs) const {
  std::ostringstream text;
  export_to_dot(text, outputs, by_name());
  put(file, text.str());
}

void Namer::write_text(std::FILE* file, const Arrays& outputs) const {
  put(file, graph_text(outputs, by_name()));
}

}  // namespace treadle::mlxc
