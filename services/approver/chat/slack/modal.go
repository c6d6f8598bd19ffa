package slack

import (
	"slices"

	"github.com/slack-go/slack"

	"github.com/nodgate/nodgate/services/approver/chat"
)

// maxOption is the longest text of an option. A list takes 100, which is as many steps as a plan has.
const maxOption = 75

// modal lays out a form. Its metadata is the card's channel and the button's value.
func modal(form chat.Form, c click) slack.ModalViewRequest {
	view := slack.ModalViewRequest{
		Type: slack.VTModal, CallbackID: string(c.action), PrivateMetadata: c.channel + " " + c.value,
		Title: plain(form.Title), Submit: plain(form.Submit), Close: plain("Cancel"),
	}
	for _, field := range form.Fields {
		block := slack.NewInputBlock(field.Name, plain(field.Label), nil, input(field)).WithOptional(field.Optional)
		if field.Hint != "" {
			block.Hint = plain(field.Hint)
		}
		view.Blocks.BlockSet = append(view.Blocks.BlockSet, block)
	}
	return view
}

func input(field chat.Field) slack.BlockElement {
	if field.Choices == nil {
		return slack.NewPlainTextInputBlockElement(nil, field.Name).WithInitialValue(field.Value).WithMultiline(field.Multiline).WithMaxLength(field.MaxLength)
	}
	var options []*slack.OptionBlockObject
	for _, choice := range field.Choices {
		options = append(options, slack.NewOptionBlockObject(choice.Name, plain(chat.Clip(choice.Label+": "+choice.Text, maxOption)), nil))
	}
	return slack.NewOptionsMultiSelectBlockElement(slack.MultiOptTypeStatic, nil, field.Name, options...)
}

// readModal also returns the field under which to show an error: Slack shows one nowhere else.
func readModal(state *slack.ViewState) (answers chat.Answers, errorAt string) {
	answers = chat.Answers{}
	var names []string
	for name, block := range state.Values {
		answers[name], names = block[name].Value, append(names, name)
		for _, option := range block[name].SelectedOptions {
			answers[option.Value] = chat.Chosen
		}
	}
	if names == nil {
		return answers, ""
	}
	return answers, slices.Min(names)
}
