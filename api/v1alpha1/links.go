package v1alpha1

// The node annotations that override the scores of a node's links. Each holds a
// JSON list of LinkScores. Kerf's own goes first.
const (
	AnnotationLinkScores     = "kerf.dev/link-scores"
	AnnotationHAMiLinkScores = "hami.io/node-nvidia-score"
)

// ReasonInvalidLinkScores is the event on a node whose annotation is ignored.
const ReasonInvalidLinkScores = "InvalidLinkScores"

// LinkScores scores the links of one GPU. Higher is better.
type LinkScores struct {
	UUID string `json:"uuid"`
	// Score is by the UUID of the other GPU.
	Score map[string]uint64 `json:"score"`
}
