package ipc

// The file tools. init performs them inside the sandbox, where a relative
// path starts at the workspace.
const (
	Read  Op[ReadRequest, FileResult]  = "read"
	Write Op[WriteRequest, FileResult] = "write"
	Edit  Op[EditRequest, FileResult]  = "edit"
	Glob  Op[GlobRequest, FileResult]  = "glob"
	Grep  Op[GrepRequest, FileResult]  = "grep"
)

// ReadRequest asks for a text file's lines, an image or a directory's entries.
type ReadRequest struct {
	Path string `json:"path"`
	// Offset is the first line wanted, counting from 1. Zero means 1.
	Offset int `json:"offset,omitempty"`
	// Limit is the most lines wanted. Zero means as many as fit.
	Limit int `json:"limit,omitempty"`
}

// WriteRequest creates or replaces a file.
type WriteRequest struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

// EditRequest replaces Old, which must occur exactly once unless All is set.
type EditRequest struct {
	Path string `json:"path"`
	Old  string `json:"old"`
	New  string `json:"new"`
	All  bool   `json:"all,omitempty"`
}

// GlobRequest lists the files below Path whose relative names match.
type GlobRequest struct {
	Pattern string `json:"pattern"`
	Path    string `json:"path,omitempty"`
}

// GrepRequest searches the file at Path, or the files below it.
type GrepRequest struct {
	Pattern    string `json:"pattern"`
	Path       string `json:"path,omitempty"`
	Glob       string `json:"glob,omitempty"`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
	Context    int    `json:"context,omitempty"`
}

// FileResult is a file tool's answer, ready for a model to read. Text is
// within [MaxText] and [MaxTextLines].
type FileResult struct {
	Text  string `json:"text"`
	Image *Image `json:"image,omitempty"`
}

// Image is a picture as it is stored.
type Image struct {
	MIMEType string `json:"mime_type"`
	Data     []byte `json:"data"`
}
