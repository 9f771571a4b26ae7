// Package printable readies values for people to read: numbers are rounded, and text
// from a cluster or a file is kept from driving a terminal.
package printable

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Text returns text with Go's escapes for what is not printable.
func Text(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// JSON returns value as JSON and a newline, on one line if indent is empty. Unlike
// encoding/json, it also escapes DEL, C1 controls and marks of direction.
func JSON(value any, indent string) ([]byte, error) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	out := make([]byte, 0, encoded.Len())
	for _, r := range encoded.String() {
		if r == '\n' || strconv.IsPrint(r) {
			out = append(out, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out, nil
}
