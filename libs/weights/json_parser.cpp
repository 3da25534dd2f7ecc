/* The library's only C++. It needs no C++ runtime, so C programs link libdevbuf-weights as they link any C library. */
#include "json_parser.h"

/* An unnamed namespace keeps RapidJSON's symbols out of the static library, where they could clash with a program's
 * own copy of another version. */
#define RAPIDJSON_NAMESPACE_BEGIN                                                                                      \
    namespace                                                                                                          \
    {                                                                                                                  \
    namespace rapidjson                                                                                                \
    {
#define RAPIDJSON_NAMESPACE_END                                                                                        \
    }                                                                                                                  \
    }

/* The reader deletes only an allocator that it had to create, and it is given one here. */
#define RAPIDJSON_NEW(type) nullptr
#define RAPIDJSON_DELETE(pointer) (void)(pointer)

#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>
#include <rapidjson/writer.h>

namespace
{

using rapidjson::SizeType;

/* RapidJSON works out each number's value even when it hands over only the text, and refuses one such as 0e400 as too
 * big. So outside strings, this stream gives a zero for each digit that is taken. The grammar is still checked,
 * because the parser peeks at the true digit first, and the text is not changed. */
struct valueless_stream : rapidjson::InsituStringStream {
    using rapidjson::InsituStringStream::InsituStringStream;

    Ch Take()
    {
        const Ch next = rapidjson::InsituStringStream::Take();
        const bool is_in_string = dst_ != nullptr;
        return !is_in_string && next >= '0' && next <= '9' ? '0' : next;
    }

    size_t PutEnd(Ch *begin)
    {
        const size_t length = rapidjson::InsituStringStream::PutEnd(begin);
        dst_ = nullptr;
        return length;
    }
};

namespace rapidjson
{
/* As for the stream that it extends. The parser finds the start of a number's text through this copy. */
template <> struct StreamTraits<valueless_stream> {
    enum { copyOptimization = 1 };
};
} // namespace rapidjson

struct file_stream {
    using Ch = char;
    FILE *file;

    void Put(Ch next) const
    {
        putc(next, file);
    }

    void Flush() const
    {
    }
};

struct token_forwarder : rapidjson::BaseReaderHandler<rapidjson::UTF8<>, token_forwarder> {
    valueless_stream *stream;
    dvb_json_token_fn *on_token;
    void *user;

    bool forward(dvb_json_kind kind, const char *text = "", size_t length = 0)
    {
        const dvb_json_token token = {.kind = kind, .text = text, .length = length, .position = stream->Tell()};
        return on_token(user, &token);
    }

    /* clang-format off */
    bool Null() { return forward(DVB_JSON_NULL); }
    bool Bool(bool) { return forward(DVB_JSON_BOOLEAN); }
    bool RawNumber(const char *text, SizeType length, bool) { return forward(DVB_JSON_NUMBER, text, length); }
    bool String(const char *text, SizeType length, bool) { return forward(DVB_JSON_STRING, text, length); }
    bool Key(const char *text, SizeType length, bool) { return forward(DVB_JSON_KEY, text, length); }
    bool StartObject() { return forward(DVB_JSON_OBJECT); }
    bool EndObject(SizeType) { return forward(DVB_JSON_END); }
    bool StartArray() { return forward(DVB_JSON_ARRAY); }
    bool EndArray(SizeType) { return forward(DVB_JSON_END); }
    /* clang-format on */
};

const char *describe(rapidjson::ParseErrorCode code)
{
    switch (code) {
    case rapidjson::kParseErrorNone:
        return nullptr;
    case rapidjson::kParseErrorDocumentRootNotSingular:
        return "text follows the object";
    case rapidjson::kParseErrorObjectMissName:
        return "a name in double quotes expected";
    case rapidjson::kParseErrorObjectMissColon:
        return "':' expected";
    case rapidjson::kParseErrorObjectMissCommaOrCurlyBracket:
        return "',' or '}' expected";
    case rapidjson::kParseErrorArrayMissCommaOrSquareBracket:
        return "',' or ']' expected";
    case rapidjson::kParseErrorStringMissQuotationMark:
        return "a string has no closing quote";
    case rapidjson::kParseErrorStringEscapeInvalid:
    case rapidjson::kParseErrorStringUnicodeEscapeInvalidHex:
    case rapidjson::kParseErrorStringUnicodeSurrogateInvalid:
    case rapidjson::kParseErrorStringInvalidEncoding:
        return "a string has a wrong escape, a control character or bytes that are not UTF-8";
    case rapidjson::kParseErrorNumberMissFraction:
    case rapidjson::kParseErrorNumberMissExponent:
        return "a digit expected";
    default:
        return "a value expected";
    }
}

} // namespace

const char *dvb_json_tokenize(char *text, dvb_json_token_fn *on_token, void *user, size_t *position)
{
    constexpr unsigned flags =
        rapidjson::kParseInsituFlag | rapidjson::kParseValidateEncodingFlag | rapidjson::kParseNumbersAsStringsFlag;
    valueless_stream stream(text);
    token_forwarder forwarder;
    forwarder.stream = &stream;
    forwarder.on_token = on_token;
    forwarder.user = user;
    rapidjson::CrtAllocator allocator;
    const rapidjson::ParseResult result = rapidjson::Reader(&allocator).Parse<flags>(stream, forwarder);
    *position = stream.Tell();
    return describe(result.Code());
}

bool dvb_json_write_string(FILE *file, const char *text)
{
    /* A MemoryStream gives zeros past its end, where the writer's own stream would read on after a cut character. */
    const size_t length = strlen(text);
    rapidjson::MemoryStream input(text, length);
    for (unsigned code_point = 0; input.Tell() < length;)
        if (!rapidjson::UTF8<>::Decode(input, &code_point))
            return false;
    file_stream output = {.file = file};
    rapidjson::CrtAllocator allocator;
    return rapidjson::Writer<file_stream>(output, &allocator).String(text, static_cast<SizeType>(length));
}
