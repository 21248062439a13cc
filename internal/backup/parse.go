package backup

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/breakerd/breakerd/internal/protocol"
	"github.com/breakerd/breakerd/internal/state"
)

// Parse reads a backup and checks all of it. It takes UTF-16 too, which is how Windows PowerShell saves a command's output.
func Parse(data []byte) (*protocol.Backup, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) {
		return nil, errors.New("it is damaged: it is not UTF-8 text")
	} else if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("it is empty")
	}
	// The format comes first, since a newer one may hold anything.
	var header struct {
		Format int `json:"breakerd_export"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return nil, damaged(data, err)
	} else if err := protocol.CheckBackupFormat(header.Format); err != nil {
		return nil, err
	}
	// Each list is read an item at a time, so that a list of junk costs no more than its first item.
	var file struct {
		protocol.Backup
		Standing list[protocol.BackupStanding] `json:"standing_overrides"`
		Breakers list[protocol.BackupBreaker]  `json:"breakers"`
	}
	if err := strictDecoder(data).Decode(&file); err != nil {
		return nil, damaged(data, err)
	}
	file.Backup.Standing, file.Backup.Breakers = file.Standing, file.Breakers
	if err := file.Check(); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	return &file.Backup, nil
}

func strictDecoder(data []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder
}

type list[T interface{ Check() error }] []T

func (l *list[T]) UnmarshalJSON(data []byte) error {
	decoder := strictDecoder(data)
	if first, _ := decoder.Token(); first != json.Delim('[') {
		return errors.New("standing_overrides and breakers must be lists")
	}
	for *l = (list[T]{}); decoder.More(); {
		var item T
		began := decoder.InputOffset()
		err := decoder.Decode(&item)
		if err == nil {
			err = item.Check()
		}
		if err != nil {
			text := bytes.Join(bytes.Fields(bytes.TrimLeft(data[began:min(len(data), int(began)+state.MaxNameLength)], ", \r\n\t")), []byte(" "))
			return fmt.Errorf("%w, in the item that starts %.80s", inPlainWords(err), text)
		}
		*l = append(*l, item)
	}
	return nil
}

func damaged(data []byte, err error) error {
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	mistyped, _ := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case mistyped != nil && mistyped.Field == "":
		return protocol.CheckBackupFormat(0)
	case errors.Is(err, io.ErrUnexpectedEOF), ok && syntax.Offset >= int64(len(data)):
		return errors.New("it is damaged: it is cut short")
	case ok:
		return fmt.Errorf("it is damaged: line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
	}
	return fmt.Errorf("it is damaged: %w", inPlainWords(err))
}

// inPlainWords rewords the errors of decoding that speak of Go's types and layouts.
func inPlainWords(err error) error {
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s", cmp.Or(mistyped.Field[strings.LastIndex(mistyped.Field, ".")+1:], "an item"), mistyped.Value)
	} else if date, ok := errors.AsType[*time.ParseError](err); ok {
		return fmt.Errorf("%.60q is not a time such as 2027-01-31T02:00:00Z", date.Value)
	}
	return err
}
