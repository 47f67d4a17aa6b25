#include "proxy/exchange/address_fields.hpp"

#include <array>

namespace retry_proxy {
namespace {

enum class AddressSyntax : std::uint8_t {
  none,
  redirect,
  reference,
  links,
  refresh,
  cookie,
  challenge,
};

struct AddressField {
  std::string_view name;  // in lower case
  AddressSyntax syntax;
};

constexpr auto address_fields = std::to_array<AddressField>({
    {"location", AddressSyntax::redirect},
    {"content-location", AddressSyntax::reference},
    {"operation-location", AddressSyntax::reference},
    {"resource-location", AddressSyntax::reference},
    {"azure-asyncoperation", AddressSyntax::reference},
    {"odata-entityid", AddressSyntax::reference},
    {"link", AddressSyntax::links},
    {"refresh", AddressSyntax::refresh},
    {"set-cookie", AddressSyntax::cookie},
    {"hx-redirect", AddressSyntax::reference},
    {"www-authenticate", AddressSyntax::challenge},
});

// A letter has the same five low bits in either case.
constexpr unsigned letter_index(char c) { return c & 31U; }

// Stands for a name's length and its last letter but one. The length tells Date from WWW-Authenticate.
constexpr std::uint32_t shape_bit(std::string_view name) {
  return 1U << (letter_index(name[name.size() - 2]) + name.size()) % 32;
}

// For each last letter of those names, the set of their shapes.
constexpr std::array<std::uint32_t, 32> address_field_endings = [] {
  std::array<std::uint32_t, 32> endings{};
  for (const AddressField& field : address_fields)
    endings[letter_index(field.name.back())] |= shape_bit(field.name);
  return endings;
}();

bool ends_like_address_field(std::string_view name) {
  return name.size() >= 2 && (address_field_endings[letter_index(name.back())] & shape_bit(name)) != 0;
}

// An origin with no path, as in Access-Control-Allow-Origin, names a site and leads nowhere.
bool is_lone_url(std::string_view value) {
  const UrlParts url(value);
  return url.is_http() && !url.path.empty() && value.find_first_of(" \t") == std::string_view::npos;
}

// This runs for every field of every response, and rules out nearly all.
bool may_hold_address(Field field) {
  return ends_like_address_field(field.name) ||
         (field.value.starts_with('h') && field.value.starts_with("http"));
}

AddressSyntax address_syntax_of(Field field) {
  for (const AddressField& known : address_fields) {
    if (iequals(field.name, known.name)) return known.syntax;
  }
  return field.value.starts_with("http") && is_lone_url(field.value) ? AddressSyntax::reference
                                                                     : AddressSyntax::none;
}

// Copies a value while parts of it are replaced, from left to right.
class ValueEditor {
 public:
  explicit ValueEditor(std::string_view value) : uncopied_(value) {}

  // The part must be a view into the value.
  void replace(std::string_view part, const std::optional<std::string>& text) {
    if (!text) return;
    const auto before = static_cast<std::size_t>(part.data() - uncopied_.data());
    result_.append(uncopied_.substr(0, before)).append(*text);
    uncopied_.remove_prefix(before + part.size());
  }
  std::string finish() { return std::move(result_.append(uncopied_)); }

 private:
  std::string_view uncopied_;
  std::string result_;
};

// Returns the place of the quote that closes the one at `open`, or the text's size.
std::size_t closing_quote(std::string_view text, std::size_t open) {
  std::size_t at = open + 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at, text.size());
}

bool ends_in_anchor_parameter(std::string_view text) {
  const std::size_t semicolon = text.rfind(';');
  if (semicolon == std::string_view::npos) return false;
  text.remove_prefix(semicolon + 1);
  return iequals(next_item(text, '='), "anchor");
}

// RFC 8288. A comma means nothing inside brackets, and a bracket nothing inside quotes.
void turn_links(std::string_view value, const AddressMap& map, ValueEditor& editor) {
  for (std::size_t open = 0; (open = value.find_first_of("<\"")) != std::string_view::npos;) {
    const bool is_target = value[open] == '<';
    const std::size_t close = is_target ? value.find('>', open) : closing_quote(value, open);
    if (close >= value.size()) return;
    const std::string_view inside = value.substr(open + 1, close - open - 1);
    if (is_target || ends_in_anchor_parameter(value.substr(0, open)))
      editor.replace(inside, map.public_url(inside));
    value.remove_prefix(close + 1);
  }
}

// As browsers read it: a delay, then an address that may have "url=" before it and quotes around it.
std::string_view refresh_address(std::string_view value) {
  value = trim(value.substr(std::min(value.find_first_not_of("0123456789."), value.size())));
  if (value.starts_with(';') || value.starts_with(',')) value = trim(value.substr(1));
  if (istarts_with(value, "url") && trim(value.substr(3)).starts_with('='))
    value = trim(value.substr(value.find('=') + 1));
  if (!value.starts_with('"') && !value.starts_with('\'')) return value;
  return value.substr(1, value.find(value.front(), 1) - 1);
}

void turn_cookie(std::string_view value, const AddressMap& map, ValueEditor& editor) {
  for (std::size_t start = value.find(';'); start < value.size();) {
    const std::string_view attribute = value.substr(start, value.find(';', start + 1) - start);
    start += attribute.size();
    std::string_view setting = attribute.substr(1);
    const std::string_view name = next_item(setting, '=');
    setting = trim(setting);
    if (iequals(name, "Path")) editor.replace(setting, map.public_cookie_path(setting));
    // With no Domain, the cookie belongs to whichever host the client asked.
    if (iequals(name, "Domain") && map.is_private_domain(setting)) editor.replace(attribute, "");
  }
}

// A container registry names its token service so. In other schemes the realm is a label, and Digest signs
// it.
void turn_challenge(std::string_view value, const AddressMap& map, ValueEditor& editor) {
  constexpr std::string_view start = "Bearer realm=\"";
  if (!istarts_with(value, start)) return;
  const std::string_view realm = value.substr(start.size(), value.find('"', start.size()) - start.size());
  if (is_lone_url(realm)) editor.replace(realm, map.public_url(realm));
}

std::string turned_value(Field field, const AddressMap& map) {
  ValueEditor editor(field.value);
  const auto turn = [&](std::string_view address, AddressUse use) {
    editor.replace(address, map.public_url(address, use));
  };
  switch (address_syntax_of(field)) {
    case AddressSyntax::none: break;
    case AddressSyntax::redirect: turn(field.value, AddressUse::redirect); break;
    case AddressSyntax::reference: turn(field.value, AddressUse::mention); break;
    case AddressSyntax::links: turn_links(field.value, map, editor); break;
    case AddressSyntax::refresh: turn(refresh_address(field.value), AddressUse::mention); break;
    case AddressSyntax::cookie: turn_cookie(field.value, map, editor); break;
    case AddressSyntax::challenge: turn_challenge(field.value, map, editor); break;
  }
  return editor.finish();
}

Fields turned_fields(const Fields& fields, const AddressMap& map) {
  Fields turned;
  turned.reserve(fields.size() + 4, fields.lines().size() + 128);
  for (const Field field : fields) {
    if (may_hold_address(field)) {
      turned.add(field.name, turned_value(field, map));
    } else {
      turned.add(field.name, field.value);
    }
  }
  return turned;
}

}  // namespace

void rewrite_addresses(Fields& response, const Passage& passage) {
  for (const Field field : response) {
    if (!may_hold_address(field) || address_syntax_of(field) == AddressSyntax::none) continue;
    response = turned_fields(response, AddressMap(passage));
    return;
  }
}

}  // namespace retry_proxy
